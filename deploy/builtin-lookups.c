/* Linked into the static binary. A static glibc would still load the plug-ins that the machine's
 * nsswitch.conf names, and those of another glibc version can crash it. */
#include <nss.h>

__attribute__((constructor)) static void use_builtin_lookups(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}
