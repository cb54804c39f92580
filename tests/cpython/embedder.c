// Loads libpython privately after the first look, and initialises it twice.
// Usage: embedder LIBPYTHON, with the probe library's path in PROBE.
#include <Python.h>
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>

static void *probe, *python;

#define PROBE(type, name) ((type)dlsym(probe, name))
#define PYTHON(name) ((__typeof__(&name))dlsym(python, #name))

static const char *find(void) { return PROBE(const char *(*)(void), "probe_find")(); }
static unsigned stack(void) { return PROBE(unsigned (*)(void), "probe_stack")(); }

static PyObject *describe(PyObject *self, PyObject *unused) {
    return PYTHON(PyUnicode_FromString)(PROBE(const char *(*)(unsigned), "probe_describe")(stack()));
}

static PyMethodDef method = {"describe", describe, METH_NOARGS, NULL};

static const char *const script =
    "import sys\n"
    "def round_%d(): return eval(sys.describe(), {'null': None})['frames'], sys._getframe().f_code.co_name\n"
    "frames, name = round_%d()\n"
    "assert frames == [[name, '<string>', 2], ['<module>', '<string>', 3]], frames\n";

int main(int count, char **arguments) {
    assert((probe = dlopen(getenv("PROBE"), RTLD_NOW)));
    assert(strstr(find(), "absent") && !dlerror());
    assert((python = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL)));
    assert(strstr(find(), "target") && !dlerror());
    for (int round = 0; round < 2; round++) {
        assert(stack() == 0);
        PYTHON(Py_Initialize)();
        assert(stack() == 0);
        PYTHON(PySys_SetObject)("describe", PYTHON(PyCMethod_New)(&method, NULL, NULL, NULL));
        char source[512];
        snprintf(source, sizeof source, script, round, round);
        assert(PYTHON(PyRun_SimpleStringFlags)(source, NULL) == 0);
        assert(PYTHON(Py_FinalizeEx)() == 0);
    }
    assert(stack() == 0);
    puts("passed");
}
