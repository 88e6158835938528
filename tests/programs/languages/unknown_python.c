/* It exports what a later CPython would, and has none of its structs. */
#include <stdlib.h>

const unsigned long Py_Version = 0x036300f0;
const char PyCode_Type[512] = {1};
void *volatile kept;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): CPython's name */
__attribute__((noinline)) void _PyEval_EvalFrameDefault(void) {
    kept = malloc(77);
}

int main(void) {
    _PyEval_EvalFrameDefault();
    return 0;
}
