//! Who the server answers, and with what.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use super::Served;
use crate::support::{Place, eventually, markers};

fn served(flags: &[&str]) -> (Place, Served) {
    let place = Place::with(&[&markers(), "features"]);
    let served = Served::start(&place, &[&["rec"], flags].concat());
    (place, served)
}

#[test]
fn it_listens_on_loopback_and_answers_only_its_own_token() {
    let (place, served) = served(&[]);
    let (host, token, other) = (&served.host, &served.token, Served::start(&place, &["rec"]));
    assert!(host.starts_with("127.0.0.1:") && token.len() == 32 && *token != other.token);
    let page = served.request("GET", &format!("/{token}/"), host, "");
    assert!(page.status == 200 && page.body.contains("main.js"));
    assert!(page.headers.contains("default-src 'none'") && page.headers.contains("no-referrer"));
    assert!(!page.headers.contains("access-control"));
    assert!(
        served
            .request("GET", &format!("/{token}"), host, "")
            .headers
            .contains(&format!("location: {token}/"))
    );

    for wrong in ["", &other.token, &token[..31], &format!("{token}0"), "api"] {
        for (method, name) in [("GET", ""), ("GET", "main.js"), ("POST", "api"), ("OPTIONS", "api")]
        {
            let refusal = served.request(method, &format!("/{wrong}/{name}"), host, "");
            assert!(refusal.status == 403 && !refusal.body.contains(token), "{wrong}/{name}");
        }
    }
}

#[test]
fn a_tunnels_port_is_taken_and_an_unknown_host_name_is_not() {
    let (_place, served) = served(&["--allow-host", "gpu-box.test"]);
    let get = |host| served.request("GET", &format!("/{}/", served.token), host, "");
    assert_eq!(
        ["localhost:9999", "[::1]:80", "gpu-box.test:1"].map(|host| get(host).status),
        [200; 3]
    );
    let refusal = get("other.test:8080");
    assert!(refusal.status == 403 && refusal.body.contains("--allow-host"));
}

#[test]
fn a_containers_port_still_needs_the_token() {
    let (_place, served) = served(&["--listen", "0.0.0.0:0"]);
    let status = |path: &str| served.request("GET", path, "localhost:8080", "").status;
    assert_eq!((status("/"), status(&format!("/{}/", served.token))), (403, 200));
    served.stop().says(&["Anyone who has it"]);
}

#[test]
fn a_port_that_is_taken_is_named() {
    let (place, taken) = (Place::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    place.wavetap(&["view", "rec", "--listen", &port]).fails(&["cannot listen", &port]);
    place.wavetap(&["view", "rec"]).fails(&["rec does not exist"]);
}

#[test]
fn no_file_is_served_but_the_pages_own() {
    let (place, served) = served(&[]);
    fs::write(place.path("private.js"), "private").unwrap();
    for name in
        ["private.js", "../private.js", "..%2fprivate.js", "manifest.json", "rec/manifest.json"]
    {
        let response =
            served.request("GET", &format!("/{}/{name}", served.token), &served.host, "");
        assert_eq!((response.status, &*response.body), (404, ""), "{name}");
    }
}

#[test]
fn a_question_that_has_no_answer_is_refused_and_the_next_is_answered() {
    let (_place, served) = served(&[]);
    let huge = json!({ "start": "-99999999999999999999", "end": "99999999999999999999" });
    for question in [
        json!("recording"),
        json!({ "ask": "files" }),
        json!({ "ask": "event", "id": "kernels.7.7" }),
        json!({ "ask": "event", "id": "7" }),
        json!({ "ask": "slices", "span": huge, "pixels": 9, "lanes": [999] }),
    ] {
        assert_eq!(served.post(&question).status, 400, "{question}");
    }
    let drawn = served.ask(json!({ "ask": "slices", "span": huge, "pixels": 0, "lanes": [0] }));
    assert_eq!(drawn["lanes"][0].as_array().unwrap().len(), 1);
}

#[test]
fn sql_reads_and_cannot_write() {
    let (place, served) = served(&[]);
    let sql = |text: &str| json!({ "ask": "sql", "text": text });
    let answer = served.ask(sql("SELECT count(*) AS n, NULL AS n, 9007199254740993 FROM ranges"));
    assert_eq!(answer["rows"], json!([[place.count("ranges"), null, "9007199254740993"]]));
    for text in
        ["DELETE FROM ranges", "ATTACH 'made' AS made", "VACUUM INTO 'made'", "SELECT 1; SELECT 2"]
    {
        let refusal = served.post(&sql(text));
        assert!(
            refusal.status == 400 && refusal.body.contains("read-only"),
            "{text}: {}",
            refusal.body
        );
    }
    assert!(!place.path("made").exists());
    let endless = served.ask(sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    ));
    assert_eq!((&endless["is_cut"], &endless["rows"][999]), (&json!(true), &json!([1000])));
}

#[test]
fn a_query_ends_when_its_asker_hangs_up_or_the_server_does() {
    let (place, served) = served(&[]);
    let text =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
    let question = json!({ "ask": "sql", "text": text }).to_string();
    let folder = place.path("").canonicalize().unwrap();
    let is_here = |process: &fs::DirEntry| {
        process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder)
    };
    let processes = || fs::read_dir("/proc").unwrap().flatten().filter(is_here).count();
    let ask = || served.send("POST", &format!("/{}/api", served.token), &served.host, &question);

    let asking = ask();
    eventually(|| processes() == 2);
    assert!(served.drawn_events(100) > 0);
    drop(asking);
    eventually(|| processes() == 1);

    let _asking = ask();
    eventually(|| processes() == 2);
    served.stop();
    eventually(|| processes() == 0);
}
