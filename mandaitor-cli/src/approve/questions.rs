//! What is asked under a card. Nothing here sends anything.

use mandaitor_sdk::text::Card;

use crate::failure::Result;
use crate::ui::{self, menu, prompt};

const FOR_AN_UNRECOGNIZED_CARD: &str = "approve unrecognized";

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Approve,
    Reject,
}

#[derive(Clone, Copy)]
pub enum Action {
    Decide(Choice),
    SignIn,
    Back,
    Quit,
}

/// The cursor starts on the way back, so that Enter alone decides nothing.
pub fn action(card: &Card, has_list: bool, lacks_mfa: bool) -> Result<Action> {
    let mut actions = vec![
        (Action::Back, if has_list { "Back to the list" } else { "Leave it undecided" }),
        (Action::Decide(Choice::Approve), "Approve"),
        (Action::Decide(Choice::Reject), "Reject"),
    ];
    if lacks_mfa {
        actions.insert(1, (Action::SignIn, "Sign in again, with MFA"));
    }
    if has_list {
        actions.push((Action::Quit, "Quit"));
    }
    let labels = Vec::from_iter(actions.iter().map(|(_, label)| *label));
    // On a low terminal, the top of the card has scrolled away, so the menu repeats the stakes.
    let chosen = menu::choose(&card.stakes, &labels)?;
    Ok(chosen.map_or(Action::Back, |index| actions[index].0))
}

/// The comment that goes with a decision.
pub enum Comment {
    /// It was given with `--comment`, so it is not asked for.
    Given(String),
    /// It is filled in for the person to edit.
    Draft(String),
    /// It was written for a card that has since changed, and may no longer be true.
    Outdated(String),
}

impl Comment {
    pub fn new(given: Option<String>) -> Self {
        given.map_or(Self::Draft(String::new()), Self::Given)
    }

    /// The comment to offer again, after `sent` was sent with a decision that did not count.
    pub fn after_sending(self, sent: String) -> Self {
        if matches!(self, Self::Given(_)) { self } else { Self::Draft(sent) }
    }

    pub fn outdated(self) -> Self {
        let (Self::Given(text) | Self::Draft(text) | Self::Outdated(text)) = self;
        if text.is_empty() { Self::Draft(text) } else { Self::Outdated(text) }
    }

    /// Gives the comment, or `None` if the person goes back.
    pub fn ask(&self, choice: Choice) -> Result<Option<String>> {
        let draft = match self {
            Self::Given(text) => return Ok(Some(text.clone())),
            Self::Draft(text) => text.as_str(),
            Self::Outdated(text) => {
                ui::note(&format!("Your comment on the earlier card was: {text}"));
                ""
            }
        };
        let decision = if choice == Choice::Approve { "approval" } else { "rejection" };
        ui::note(&format!("Add a comment to your {decision}, or press Enter. Esc goes back."));
        prompt::line("Comment:", draft)
    }
}

/// The last question before a decision is sent.
pub fn confirms(card: &Card, choice: Choice) -> Result<bool> {
    let stakes = &card.stakes;
    if choice == Choice::Approve && !card.is_understood {
        let question =
            format!("To approve {stakes} as shown above, type \"{FOR_AN_UNRECOGNIZED_CARD}\":");
        let answer = prompt::typed_answer(&question, |typed| typed == FOR_AN_UNRECOGNIZED_CARD)?;
        return Ok(answer == Some(true));
    }
    let verb = if choice == Choice::Approve { "Approve" } else { "Reject" };
    Ok(prompt::yes_or_no(&format!("{verb} {stakes}?"))? == Some(true))
}
