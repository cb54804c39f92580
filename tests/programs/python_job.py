"""A loop over OpenCL that needs no package, so that any Python runs it. The tests find its lines by their comments.

Usage: python_job.py steps|churn COUNT
"""

import ctypes
import sys
import threading
import time

cl = ctypes.CDLL("libOpenCL.so.1")


def made(function, *arguments):
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


platform, device = ctypes.c_void_p(), ctypes.c_void_p()
cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
cl.clGetDeviceIDs(platform, ctypes.c_uint64(0xFFFFFFFF), 1, ctypes.byref(device), None)
context = made(cl.clCreateContext, None, 1, ctypes.byref(device), None, None, None)
queue = made(cl.clCreateCommandQueue, context, device, ctypes.c_uint64(0), None)
source = ctypes.c_char_p(b"kernel void forward() {} kernel void update() {}")
program = made(cl.clCreateProgramWithSource, context, 1, ctypes.byref(source), None, None)
cl.clBuildProgram(program, 0, None, None, None, None)
forward, update = (made(cl.clCreateKernel, program, name, None) for name in (b"forward", b"update"))


def launch(kernel, items=1):
    sizes = [ctypes.byref(ctypes.c_size_t(size)) for size in (items, 1)]
    assert cl.clEnqueueNDRangeKernel(queue, kernel, 1, None, *sizes, 0, None, None) == 0


def allocate(size):
    return made(cl.clCreateBuffer, context, ctypes.c_uint64(0), ctypes.c_size_t(size), None, None)


def steps(count):
    leaked = []
    for _ in range(count):
        time.sleep(0.03)  # waits
        scratch = allocate(1 << 20)  # borrows
        leaked.append(allocate(4096))  # leaks
        for _ in range(3):
            launch(forward)  # forward
        launch(update)  # update
        cl.clFinish(queue)
        cl.clReleaseMemObject(scratch)


def churn(count):
    """Each function launches as many items as its line's number, and is freed before the next is made."""

    def work(first):
        for line in range(first, first + count):
            scope = {"launch": launch, "forward": forward}
            exec(compile("\n" * (line - 1) + f"def f{line}(): launch(forward, {line})", "generated", "exec"), scope)
            scope.pop(f"f{line}")()

    threads = [threading.Thread(target=work, args=(1 + 7 * index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    cl.clFinish(queue)


globals()[sys.argv[1]](int(sys.argv[2]))
