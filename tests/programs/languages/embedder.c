/* embedder LIBPYTHON: twice loads an interpreter, runs a script in it, and unloads it, while
 * another thread allocates. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static void *allocate(void *unused) {
    for (;;)
        free(malloc(10));
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, NULL, allocate, NULL);
    for (int round = 0; round < 2 && argc > 1; round++) {
        void *python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
        if (!python)
            return 1;
        ((void (*)(void))dlsym(python, "Py_Initialize"))();
        if (((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(
                "def grow():\n    return bytes(3000000)\ngrow()"))
            return 1;
        ((void (*)(void))dlsym(python, "Py_Finalize"))();
        dlclose(python);
    }
    return 0;
}
