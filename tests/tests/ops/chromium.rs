//! Drives a headless Chromium, from `$CHROMIUM` or the path, over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::jobs::eventually;

pub struct Chromium {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    /// What the browser has said unasked.
    pub events: Vec<Value>,
    _profile: TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"])
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
            ])
            .args(["--disable-background-networking", "--disable-component-update", "--disable-sync"])
            .args(["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"])
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args(is_root.then_some("--no-sandbox"))
            .arg("about:blank")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Self { child, answers, session: Value::Null, events: Vec::new(), _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = attached["sessionId"].clone();
        for domain in ["Network", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(900);
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method });
        request["params"] = params;
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            bytes.pop().expect("Chromium has exited, or is not installed");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn resize(&mut self, height: u64) {
        let size = json!({ "width": 1400, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
        self.until(&format!("location.href == '{url}' && document.readyState == 'complete'"));
    }

    /// The value of some JavaScript, in which `$` finds an element. Null if it throws.
    pub fn value(&mut self, script: &str) -> Value {
        let expression = format!("{{ const $ = (selector) => document.querySelector(selector); {script} }}");
        let params = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        eventually(|| (self.value(condition) == true).then_some(()));
    }

    #[track_caller]
    pub fn shows(&mut self, selector: &str, text: &str) {
        self.until(&format!(
            "$('{selector}').checkVisibility() && $('{selector}').textContent.includes({})",
            json!(text)
        ));
    }

    /// Clicks with the mouse, so the element must be where a person could click it.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.shows(selector, "");
        let place = self.value(&format!(
            "$('{selector}').scrollIntoView({{ block: 'center' }}); $('{selector}').getBoundingClientRect().toJSON()"
        ));
        let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap() + 8.0);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    #[track_caller]
    pub fn enter(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.value(&format!("$('{selector}').select()"));
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Saves the page in light and dark, if `$SCREENSHOTS` names a directory.
    pub fn screenshot(&mut self, name: &str) {
        let Some(directory) = std::env::var_os("SCREENSHOTS") else { return };
        self.until("$('#plots .curve').points.length >= 20");
        let height = self.value("scrollTo(0, 0); document.body.scrollHeight");
        self.resize(height.as_u64().unwrap());
        for scheme in ["dark", "light"] {
            let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
            self.call("Emulation.setEmulatedMedia", media);
            let image = self.call("Page.captureScreenshot", json!({}));
            let image = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
            std::fs::write(Path::new(&directory).join(format!("{name}-{scheme}.png")), image).unwrap();
        }
        self.resize(900);
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // This closes its pipe, on which it ends all of its processes.
        let _ = self.child.wait();
    }
}
