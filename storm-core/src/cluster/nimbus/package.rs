//! What is uploaded to Storm: this program, a secret, and a script that starts the one with its arguments.

use std::io::{self, Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::cluster::Secret;

pub(super) const SCRIPT: &str = "start.sh";
pub(super) const SECRET: &str = "secret";
/// Set in a process that Storm has started, to the digest of the topology that was submitted.
pub(super) const VARIABLE: &str = "STORM_WORKER_SUBMITTED";
/// The script moves Storm's pipes here, so that what the program prints cannot disturb them.
pub(super) const FROM_STORM: &str = "/dev/fd/3";
pub(super) const TO_STORM: &str = "/dev/fd/4";

fn script(digest: &str) -> Vec<u8> {
    // Storm unpacks files without their modes.
    let mut script =
        format!("chmod +x program\nchmod 600 {SECRET}\n{VARIABLE}={digest} exec ./program").into_bytes();
    for argument in std::env::args_os().skip(1) {
        let pieces: Vec<_> = argument.as_encoded_bytes().split(|&byte| byte == b'\'').collect();
        script.extend([b" '", &pieces.join(&br"'\''"[..])[..], b"'"].concat());
    }
    script.extend(b" 3<&0 4>&1 </dev/null >&2\n");
    script
}

/// A zip, which Storm takes for a jar. It starts shell components in `resources`.
pub(super) fn build(digest: &str, secret: &Secret) -> io::Result<Vec<u8>> {
    let program = std::fs::read(std::env::current_exe()?)?;
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [("program", &program[..]), (SCRIPT, &script(digest)), (SECRET, secret.0.as_bytes())]
    {
        zip.start_file(format!("resources/{name}"), SimpleFileOptions::default())?;
        zip.write_all(bytes)?;
    }
    Ok(zip.finish()?.into_inner())
}
