// Prints wavetap-cpython's `Layout` as JSON, according to the headers that it is compiled with.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#include <structmember.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define NUMBER(name, value) printf("\"" name "\": %zu, ", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))
#define NONE(name) printf("\"" name "\": null, ")
#define PUBLISHED(name, field) OFFSET(name, _PyRuntimeState, debug_offsets.field)
// JSON allows no comma before a brace, so every object ends with a key that the test removes.
#define BEGIN(name) printf("\"" name "\": {")
#define END() printf("\"\": 0}, ")

// These are the same in every version, so the crate has them as constants.
_Static_assert(offsetof(PyObject, ob_type) == 8 && offsetof(PyVarObject, ob_size) == 16, "object");
_Static_assert(offsetof(PyBytesObject, ob_sval) == 32, "bytes");
_Static_assert(offsetof(PyASCIIObject, length) == 16 && offsetof(PyASCIIObject, state) == 32, "str");
_Static_assert(offsetof(PyTypeObject, tp_basicsize) == 32 && offsetof(PyTypeObject, tp_dealloc) == 48, "type");
_Static_assert(offsetof(PyTypeObject, tp_members) == 240, "type");
_Static_assert(sizeof(PyMemberDef) == 40 && offsetof(PyMemberDef, offset) == 16, "member");

static int string_state_is_as_expected(void) {
    PyASCIIObject text = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    unsigned state;
    memcpy(&state, &text.state, sizeof state);
    return state == (1 << 2 | 1 << 5 | 1 << 6);
}

static void print_runtime(void) {
    BEGIN("runtime");
    OFFSET("finalizing", _PyRuntimeState, _finalizing);
    OFFSET("first_interpreter", _PyRuntimeState, interpreters.head);
    OFFSET("next_interpreter", PyInterpreterState, next);
#if PY_MINOR_VERSION == 10
    OFFSET("first_thread", PyInterpreterState, tstate_head);
#else
    OFFSET("first_thread", PyInterpreterState, threads.head);
#endif
    END();
}

static void print_thread(void) {
    BEGIN("thread");
    OFFSET("next", PyThreadState, next);
    OFFSET("interpreter", PyThreadState, interp);
    OFFSET("pthread", PyThreadState, thread_id);
#if PY_MINOR_VERSION == 10
    NONE("tid");
    NONE("c_frame");
    OFFSET("innermost_frame", PyThreadState, frame);
#elif PY_MINOR_VERSION <= 12
    OFFSET("tid", PyThreadState, native_thread_id);
    OFFSET("c_frame", PyThreadState, cframe);
    OFFSET("innermost_frame", _PyCFrame, current_frame);
#else
    OFFSET("tid", PyThreadState, native_thread_id);
    NONE("c_frame");
    OFFSET("innermost_frame", PyThreadState, current_frame);
#endif
    END();
}

static void print_frame(void) {
    BEGIN("frame");
#if PY_MINOR_VERSION == 10
    OFFSET("caller", PyFrameObject, f_back);
    OFFSET("code", PyFrameObject, f_code);
    OFFSET("instruction", PyFrameObject, f_lasti);
    NONE("owner");
#else
    OFFSET("caller", _PyInterpreterFrame, previous);
    OFFSET("owner", _PyInterpreterFrame, owner);
    _Static_assert(FRAME_OWNED_BY_GENERATOR == 1 && FRAME_OWNED_BY_FRAME_OBJECT == 2, "owners");
#if PY_MINOR_VERSION <= 12
    OFFSET("code", _PyInterpreterFrame, f_code);
    OFFSET("instruction", _PyInterpreterFrame, prev_instr);
#else
    OFFSET("code", _PyInterpreterFrame, f_executable);
    OFFSET("instruction", _PyInterpreterFrame, instr_ptr);
#endif
#endif
    END();
}

static void print_code(void) {
    BEGIN("code");
    OFFSET("file", PyCodeObject, co_filename);
    OFFSET("first_line", PyCodeObject, co_firstlineno);
    OFFSET("line_table", PyCodeObject, co_linetable);
#if PY_MINOR_VERSION == 10
    OFFSET("name", PyCodeObject, co_name);
    NUMBER("size", sizeof(PyCodeObject));
    NONE("first_traceable");
#else
    OFFSET("name", PyCodeObject, co_qualname);
    OFFSET("size", PyCodeObject, co_code_adaptive);
    OFFSET("first_traceable", PyCodeObject, _co_firsttraceable);
#endif
    END();
}

static void print_published(void) {
#if PY_MINOR_VERSION <= 12
    NONE("published");
#else
    _Static_assert(offsetof(_PyRuntimeState, debug_offsets.cookie) == 0, "cookie");
    BEGIN("published");
    PUBLISHED("free_threaded", free_threaded);
    PUBLISHED("finalizing", runtime_state.finalizing);
    PUBLISHED("first_interpreter", runtime_state.interpreters_head);
    PUBLISHED("next_interpreter", interpreter_state.next);
    PUBLISHED("first_thread", interpreter_state.threads_head);
    PUBLISHED("next_thread", thread_state.next);
    PUBLISHED("interpreter", thread_state.interp);
    PUBLISHED("innermost_frame", thread_state.current_frame);
    PUBLISHED("pthread", thread_state.thread_id);
    PUBLISHED("tid", thread_state.native_thread_id);
    PUBLISHED("caller", interpreter_frame.previous);
    PUBLISHED("code", interpreter_frame.executable);
    PUBLISHED("instruction", interpreter_frame.instr_ptr);
    PUBLISHED("owner", interpreter_frame.owner);
    END();
#endif
}

int main(void) {
    printf("{");
    print_runtime();
    print_thread();
    print_frame();
    print_code();
    print_published();
    BEGIN("string");
    NUMBER("ascii_data", sizeof(PyASCIIObject));
    NUMBER("other_data", sizeof(PyCompactUnicodeObject));
    END();
    printf("\"lines\": \"%s\", ", PY_MINOR_VERSION == 10 ? "Pairs" : "Locations");
    printf("\"minor\": %d}\n", PY_MINOR_VERSION);
    return !string_state_is_as_expected();
}
