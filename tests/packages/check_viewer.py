"""Opens a recording in an installed wavetap's viewer, and fetches the page, its files and its kernels.

Usage: check_viewer.py WAVETAP REC KERNEL COUNT
"""

import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request

wavetap, recording, kernel, count = sys.argv[1:]
without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))

with subprocess.Popen([wavetap, "view", recording], stdout=subprocess.PIPE, text=True) as viewer:
    try:
        url = viewer.stdout.readline().strip()
        assert urllib.parse.urlsplit(url).hostname in ("127.0.0.1", "localhost"), url

        def fetch(name, body=None):
            with without_proxy.open(urllib.parse.urljoin(url, name), body, timeout=60) as answer:
                return answer.read().decode()

        files = re.findall(r'(?:src|href)="([\w.-]+\.(?:js|css))"', fetch(""))
        assert any(name.endswith(".js") for name in files) and all(map(fetch, files)), files
        kernels = json.loads(fetch("api", b'{"ask": "kernels"}'))
        assert [(row["name"], row["count"]) for row in kernels] == [(kernel, int(count))], kernels
    finally:
        viewer.terminate()
