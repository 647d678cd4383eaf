//! Runs the command in a pseudo-terminal, so that a test can read prompts and press keys.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rexpect::process::WaitStatus;
use rexpect::session::PtySession;
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::support::*;

pub const ENTER: &str = "\r";
pub const ESC: &str = "\u{1b}";
pub const CTRL_C: &str = "\u{3}";
pub const LEFT: &str = "\u{1b}[D";
pub const DOWN: &str = "\u{1b}[B";
const PATIENCE: Duration = Duration::from_secs(20);

/// A command that runs in a pseudo-terminal. This struct owns a clone of the user, so that the
/// user's temporary folders outlive the command.
pub struct Terminal {
    session: PtySession,
    _user: User,
}

impl Terminal {
    /// Runs the command with `BROWSER` set to a program that does nothing.
    pub fn run(user: &User, line: &str) -> Self {
        Self::without_browser(&user.with_variable("BROWSER", "true"), line)
    }

    pub fn without_browser(user: &User, line: &str) -> Self {
        let patience = Some(PATIENCE.as_millis() as u64);
        let session = rexpect::session::spawn_command(user.command(line), patience).unwrap();
        Self { session, _user: user.clone() }
    }

    /// Waits for `text`, and returns the output before it.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> String {
        plain(&self.session.exp_string(text).unwrap())
    }

    #[track_caller]
    pub fn shows_match(&mut self, pattern: &str) -> String {
        self.session.exp_regex(pattern).unwrap().1.trim().to_owned()
    }

    /// Waits for `prompt`, presses `keys`, and returns the output before the prompt.
    #[track_caller]
    pub fn press(&mut self, prompt: &str, keys: &str) -> String {
        let shown = self.shows(prompt);
        self.types_once_read(keys);
        shown
    }

    /// Waits until the terminal is in raw mode, and then types `keys`. A menu is printed a moment
    /// before the program starts to read single keys.
    #[track_caller]
    fn types_once_read(&mut self, keys: &str) {
        let terminal = self.session.process().get_file_handle().unwrap();
        let started = Instant::now();
        while tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ICANON) {
            assert!(started.elapsed() < PATIENCE, "no key is read");
            std::thread::yield_now();
        }
        self.types(keys);
    }

    #[track_caller]
    pub fn answer(&mut self, prompt: &str, typed: &str) -> String {
        self.press(prompt, &format!("{typed}{ENTER}"))
    }

    pub fn types(&mut self, keys: &str) {
        self.session.send(keys).unwrap();
        self.session.flush().unwrap();
    }

    /// Checks that the command exits with `code`. Returns the remaining output, with its control
    /// codes.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        let shown = self.session.exp_eof().unwrap();
        let status = self.session.process().wait().unwrap();
        assert!(matches!(status, WaitStatus::Exited(_, it) if it == code), "{status:?}\n{shown}");
        shown
    }

    /// Signs in at the address that the command shows, as a person would in a browser. Returns that
    /// address.
    pub fn sign_in_as(&mut self, subject_id: &str, mfa: bool) -> String {
        let address = self.shows_match(r"http://\S+/oidc/authorize\S+\s");
        let back =
            redirect(&address, "POST", &format!("subject_id={subject_id}&mfa={mfa}")).unwrap();
        assert_eq!(redirect(&back.replace("state=", "state=forged"), "GET", ""), None);
        redirect(&back, "GET", "");
        address
    }
}

/// A terminal whose screen is emulated, so that a test sees what a person would.
pub struct Window {
    pub terminal: Terminal,
    emulator: vt100::Parser,
    /// Every byte that the program has written.
    pub written: Vec<u8>,
}

impl Window {
    pub fn run(user: &User, line: &str, columns: u16, rows: u16) -> Self {
        // The shell waits for a line while the window's size is set, so the program sees only that
        // size.
        let script = format!("-c 'read -r _; exec \"$0\" {line}' '{BINARY}'");
        let command = user.program("sh".as_ref(), &script);
        let session = rexpect::session::spawn_command(command, Some(PATIENCE.as_millis() as u64));
        let terminal = Terminal { session: session.unwrap(), _user: user.clone() };
        let mut window = Self { terminal, emulator: vt100::Parser::default(), written: Vec::new() };
        window.resize(columns, rows);
        window.terminal.types("\n");
        window
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.emulator.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(self.terminal.session.process().get_file_handle().unwrap(), size).unwrap();
    }

    /// Waits until the last lines of the screen match `pattern`, and returns the whole screen.
    #[track_caller]
    pub fn ends_with(&mut self, pattern: &str) -> String {
        let pattern = regex::Regex::new(&format!(r"{pattern}\s*\z")).unwrap();
        let started = Instant::now();
        loop {
            let length = self.written.len();
            // rexpect makes a character of each byte.
            self.written.extend(
                std::iter::from_fn(|| self.terminal.session.try_read()).map(|byte| byte as u8),
            );
            self.emulator.process(&self.written[length..]);
            let screen = self.emulator.screen().contents();
            if pattern.is_match(&screen) {
                return screen;
            }
            assert!(started.elapsed() < PATIENCE, "{pattern} is not at the end of:\n{screen}");
            std::thread::yield_now();
        }
    }

    /// Waits for `pattern` and presses `keys`. Returns the screen as it was before the keys.
    #[track_caller]
    pub fn press(&mut self, pattern: &str, keys: &str) -> String {
        let screen = self.ends_with(pattern);
        self.terminal.types_once_read(keys);
        screen
    }

    pub fn has_application_arrows(&self) -> bool {
        self.emulator.screen().application_cursor()
    }

    /// Feeds `text` to the emulator, as if an earlier program had written it to the terminal.
    pub fn receive(&mut self, text: &str) {
        self.emulator.process(text.as_bytes());
    }
}

pub fn plain(shown: &str) -> String {
    // rexpect makes a character of each byte.
    let bytes = Vec::from_iter(shown.chars().map(|byte| byte as u8));
    console::strip_ansi_codes(&String::from_utf8_lossy(&bytes)).replace('\r', "")
}

/// Makes one HTTP request, and returns the address that the response redirects to, if any.
pub fn redirect(address: &str, method: &str, form: &str) -> Option<String> {
    let url = url::Url::parse(address).unwrap();
    let mut stream = TcpStream::connect(url.authority()).unwrap();
    let head = format!(
        "Host: {}\r\nConnection: close\r\nContent-Type: \
         application/x-www-form-urlencoded\r\nContent-Length: {}",
        url.authority(),
        form.len()
    );
    write!(
        stream,
        "{method} {} HTTP/1.1\r\n{head}\r\n\r\n{form}",
        &url[url::Position::BeforePath..]
    )
    .unwrap();
    BufReader::new(stream)
        .lines()
        .find_map(|line| Some(line.ok()?.strip_prefix("location: ")?.to_owned()))
}
