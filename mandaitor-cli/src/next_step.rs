//! The SDK's next step in words, for a person at a shell and for a language model.

use jiff::Timestamp;
use mandaitor_sdk::NextStep;

/// How one kind of reader carries out each step.
pub struct Wording {
    /// Reads the execution again.
    pub resume: &'static str,
    /// Makes the same call again.
    pub repeat: &'static str,
    pub ask_again: &'static str,
    pub get_help: &'static str,
}

pub const AT_A_SHELL: Wording = Wording {
    resume: "read it again with `mandaitor wait`",
    repeat: "run the same command again, without --new",
    ask_again: "make a new request with `mandaitor request`",
    get_help: "an administrator must look at it",
};

pub const FOR_A_MODEL: Wording = Wording {
    resume: "call get_execution",
    repeat: "call this tool again with the same arguments",
    ask_again: "call the operation's tool again, which makes a new request",
    get_help: "tell a person",
};

impl Wording {
    /// After an error, a time is when the API's pause ends, and not when the execution changes.
    pub fn after_error(&self, step: NextStep) -> String {
        match step {
            NextStep::Resume { at } => {
                format!(
                    "{}, {}; do not make a new request.",
                    from_when(at, "In a moment"),
                    self.resume
                )
            }
            step => self.of(step),
        }
    }

    pub fn of(&self, step: NextStep) -> String {
        let Self { resume, repeat, ask_again, get_help } = self;
        match step {
            NextStep::Done => "Nothing more is needed.".to_owned(),
            NextStep::Resume { at: None } => {
                format!("Do not make a new request; {resume} shortly.")
            }
            NextStep::Resume { at: Some(at) } => {
                format!(
                    "Do not make a new request; {resume} later. Expect an update by {}.",
                    utc(at)
                )
            }
            NextStep::Retry { at } => {
                format!("{}, {repeat}; that cannot write twice.", from_when(at, "In a moment"))
            }
            NextStep::AskAgain { at } => {
                format!("{}, {ask_again}.", from_when(at, "If it is still wanted"))
            }
            NextStep::Correct => "Correct the request, and ask again.".to_owned(),
            NextStep::GiveUp => "Do not ask again.".to_owned(),
            _ => format!("Do not ask again as it is; {get_help}."),
        }
    }
}

pub fn from_when(at: Option<Timestamp>, otherwise: &str) -> String {
    at.map_or_else(|| otherwise.to_owned(), |at| format!("At {} or later", utc(at)))
}

/// Rounded up, so that it is never too early.
fn utc(time: Timestamp) -> String {
    let rounding = jiff::TimestampRound::new().smallest(jiff::Unit::Second);
    format!("{:.0}", time.round(rounding.mode(jiff::RoundMode::Ceil)).unwrap_or(time))
}
