//! A person at a pseudo-terminal.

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

/// It keeps the user, whose folders go with them.
pub struct Terminal {
    session: PtySession,
    _user: User,
}

impl Terminal {
    /// On a machine with a browser, which does nothing.
    pub fn run(user: &User, line: &str) -> Self {
        Self::without_browser(&user.with_variable("BROWSER", "true"), line)
    }

    pub fn without_browser(user: &User, line: &str) -> Self {
        let patience = Some(PATIENCE.as_millis() as u64);
        let session = rexpect::session::spawn_command(user.command(line), patience).unwrap();
        Self { session, _user: user.clone() }
    }

    /// What was shown up to `text`.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> String {
        plain(&self.session.exp_string(text).unwrap())
    }

    #[track_caller]
    pub fn shows_match(&mut self, pattern: &str) -> String {
        self.session.exp_regex(pattern).unwrap().1.trim().to_owned()
    }

    /// What was shown up to `prompt`, at which `keys` are pressed.
    #[track_caller]
    pub fn press(&mut self, prompt: &str, keys: &str) -> String {
        let shown = self.shows(prompt);
        self.types_once_read(keys);
        shown
    }

    /// A menu is printed a moment before the terminal passes single keys on.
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

    /// The rest of what was shown, with its control codes.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        let shown = self.session.exp_eof().unwrap();
        let status = self.session.process().wait().unwrap();
        assert!(matches!(status, WaitStatus::Exited(_, it) if it == code), "{status:?}\n{shown}");
        shown
    }

    /// Does what a person and their browser would with the address that is shown, and gives it.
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
        // The shell waits, so that the program never sees another size.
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

    /// Waits until the last lines of the screen match `pattern`, and gives the whole screen.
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

    /// Gives the screen at which `keys` were pressed.
    #[track_caller]
    pub fn press(&mut self, pattern: &str, keys: &str) -> String {
        let screen = self.ends_with(pattern);
        self.terminal.types_once_read(keys);
        screen
    }

    pub fn has_application_arrows(&self) -> bool {
        self.emulator.screen().application_cursor()
    }

    /// As if an earlier program had written this to the terminal.
    pub fn receive(&mut self, text: &str) {
        self.emulator.process(text.as_bytes());
    }
}

pub fn plain(shown: &str) -> String {
    // rexpect makes a character of each byte.
    let bytes = Vec::from_iter(shown.chars().map(|byte| byte as u8));
    console::strip_ansi_codes(&String::from_utf8_lossy(&bytes)).replace('\r', "")
}

/// Makes one request, and gives the address that it is redirected to.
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
