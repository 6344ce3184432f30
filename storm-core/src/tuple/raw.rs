//! The crate's only `unsafe` code.
#![allow(unsafe_code)]

use std::alloc::{AllocError, Allocator, Global, Layout};
use std::ptr::NonNull;

/// `buffer.push_str(text)`, without a call and with one branch on length for 1 to 16 bytes.
#[inline(always)]
pub(crate) fn append(buffer: &mut String, text: &str) {
    let (start, len) = (buffer.len(), text.len());
    if len.wrapping_sub(1) > 15 || buffer.capacity() - start < len {
        return buffer.push_str(text);
    }
    // SAFETY: each copy stays within `len` bytes of the text and of the spare capacity checked
    // above, since `near` is at most `last`. Together they cover all `len` bytes, which are a
    // `str`, so the buffer stays initialised UTF-8.
    unsafe {
        let bytes = buffer.as_mut_vec();
        let (from, to) = (text.as_ptr(), bytes.as_mut_ptr().add(start));
        if let Some(last) = len.checked_sub(4) {
            let near = last.min(4);
            for offset in [0, near, last - near, last] {
                std::ptr::copy_nonoverlapping(from.add(offset), to.add(offset), 4);
            }
        } else {
            for offset in [0, len / 2, len - 1] {
                to.add(offset).write(from.add(offset).read());
            }
        }
        bytes.set_len(start + len);
    }
}

/// Starts loading `items[index]` into the cache. Any index is allowed.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts taking what lies 1 KiB past `items[index]` from other cores' caches, for a writer that is
/// heading there. Any index is allowed.
///
/// A refilled batch was last read on another core. Where the two share no cache, a pipeline runs
/// 1.6 times as fast with this.
#[inline(always)]
pub(crate) fn claim_ahead<T>(items: &[T], index: usize) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: as for `prefetch`. A 64-bit processor without this instruction takes it for a no-op.
    unsafe {
        std::arch::asm!(
            "prefetchw [{items} + {index} * {size} + 1024]",
            items = in(reg) items.as_ptr().addr(),
            index = in(reg) index,
            size = const size_of::<T>(),
            options(nostack, nomem, preserves_flags),
        );
    }
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    let _ = (items, index);
}

/// The allocator of tables that are read at random. It aligns a small one to a cache line, and lays
/// a large one on huge pages, where the system has them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pages;

const HUGE_PAGE: usize = 2 << 20;

fn aligned(layout: Layout) -> Layout {
    layout.align_to(if layout.size() >= HUGE_PAGE { HUGE_PAGE } else { 64 }).unwrap_or(layout)
}

// SAFETY: every block is the global allocator's, with the same size and no less alignment. It is
// freed with the layout that it was allocated with, since it has exactly the size asked for.
unsafe impl Allocator for Pages {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let start = Global.allocate(aligned(layout))?.cast::<u8>();
        #[cfg(all(target_os = "linux", not(miri)))]
        if layout.size() >= HUGE_PAGE {
            // SAFETY: the range is this block, and the advice changes no contents. A refusal leaves
            // ordinary pages.
            unsafe { libc::madvise(start.as_ptr().cast(), layout.size(), libc::MADV_HUGEPAGE) };
        }
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller gives back a block from `allocate` with the layout that it asked for.
        unsafe { Global.deallocate(start, aligned(layout)) }
    }
}
