// Linked into the static Linux binary, so that it looks host names up with glibc's built-in
// sources alone. It would otherwise load the modules that /etc/nsswitch.conf names, and with them
// the host's libc, which aborts the process where that is of another version.
#include <nss.h>

__attribute__((constructor)) static void use_built_in_sources(void) {
    __nss_configure_lookup("hosts", "files dns");
}
