//! The words with which the command tells a person at a shell what to do next.

use mandaitor_sdk::internal::advice::StepPhrases;
pub use mandaitor_sdk::internal::advice::at_time_or;

pub const AT_A_SHELL: StepPhrases = StepPhrases {
    resume: "read it again with `mandaitor wait`",
    repeat: "run the same command again, without --new",
    ask_again: "make a new request with `mandaitor request`",
    get_help: "an administrator must look at it",
};
