/* An extension with one function that forgets to give up a reference, and one that keeps it. */
#include <Python.h>

static PyObject *kept;

static PyObject *leak(PyObject *module, PyObject *object) {
    (void)module;
    Py_INCREF(object);
    Py_RETURN_NONE;
}

static PyObject *keep(PyObject *module, PyObject *object) {
    (void)module;
    Py_INCREF(object);
    Py_XSETREF(kept, object);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"leak", leak, METH_O, NULL}, {"keep", keep, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ext", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit_ext(void) {
    return PyModule_Create(&definition);
}
