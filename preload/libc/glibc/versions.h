/* versions.h: the build puts this before every file of the shim. The loader refuses to start
 * a program whose preloaded library asks for a symbol version that its glibc lacks. These symbols
 * are newer than glibc 2.17, or got a new version when they moved into libc, so the shim asks for
 * them with no version. The linker allows that only for weak symbols. */
#pragma once

#define ANY_VERSION(name) __asm__(".weak " #name "\n.symver " #name "," #name "@")

/* Before 2.34, these are in libdl and libpthread. */
ANY_VERSION(dladdr);
ANY_VERSION(dladdr1);
ANY_VERSION(dlerror);
ANY_VERSION(dlopen);
ANY_VERSION(dlsym);
ANY_VERSION(dlclose);
ANY_VERSION(pthread_getcpuclockid);
ANY_VERSION(pthread_mutex_consistent);
ANY_VERSION(pthread_mutex_trylock);
ANY_VERSION(pthread_mutexattr_init);
ANY_VERSION(pthread_mutexattr_setrobust);
ANY_VERSION(__pthread_register_cancel);
ANY_VERSION(__pthread_unregister_cancel);
ANY_VERSION(__pthread_unwind_next);

/* These may be missing. */
ANY_VERSION(_dl_find_object);
ANY_VERSION(strerrordesc_np);

/* Initial-exec, as glibc allocates for the other models. */
#define SHIM_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
