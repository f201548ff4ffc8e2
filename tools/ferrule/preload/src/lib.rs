// SPDX-License-Identifier: GPL-2.0

//! What `ferrule run` preloads: a `socket` that opts each TCP socket in to link groups.

use libc::{c_int, c_void};
use std::sync::OnceLock;

#[path = "../../../../drivers/linkgroup/uapi.rs"]
mod uapi;

type Socket = extern "C" fn(c_int, c_int, c_int) -> c_int;

/// The `socket` of the next library, which is usually the C library.
fn next_socket() -> Option<Socket> {
    static NEXT: OnceLock<Option<Socket>> = OnceLock::new();
    // SAFETY: The name is a C string, and that symbol is null or a function of this type.
    *NEXT.get_or_init(|| unsafe {
        let symbol = libc::dlsym(libc::RTLD_NEXT, c"socket".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Socket>>(symbol)
    })
}

/// A socket that cannot opt in is plain TCP, and the program sees no error.
#[no_mangle]
pub extern "C" fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
    let descriptor = next_socket().map_or(-1, |socket| socket(domain, kind, protocol));
    let is_tcp = matches!(domain, libc::AF_INET | libc::AF_INET6)
        && kind & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) == libc::SOCK_STREAM
        && matches!(protocol, 0 | libc::IPPROTO_TCP);
    if descriptor >= 0 && is_tcp {
        let name = uapi::ULP_NAME.to_bytes();
        let (start, len) = (name.as_ptr().cast(), name.len() as libc::socklen_t);
        // SAFETY: The name is valid for reading, and so is this thread's `errno` for writing.
        unsafe {
            let errno = *libc::__errno_location();
            libc::setsockopt(descriptor, libc::SOL_TCP, libc::TCP_ULP, start, len);
            *libc::__errno_location() = errno;
        }
    }
    descriptor
}
