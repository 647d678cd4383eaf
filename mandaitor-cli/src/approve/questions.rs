//! The questions under a card: the menu, the comment and the confirmation. Nothing here calls the
//! API.

use mandaitor_sdk::text::Card;

use crate::failure::Result;
use crate::ui::{self, menu, prompt};

/// What a person must type, in place of `y`, to approve a card whose record or amount is not known.
const UNRECOGNIZED_CARD_PHRASE: &str = "approve unrecognized";

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Approve,
    Reject,
}

#[derive(Clone, Copy)]
pub enum MenuAction {
    Decide(Choice),
    SignIn,
    Back,
    Quit,
}

/// Shows the menu under a card. The cursor starts on "back", so that Enter alone decides nothing.
pub fn choose_action(card: &Card, has_list: bool, lacks_mfa: bool) -> Result<MenuAction> {
    let mut actions = vec![
        (MenuAction::Back, if has_list { "Back to the list" } else { "Leave it undecided" }),
        (MenuAction::Decide(Choice::Approve), "Approve"),
        (MenuAction::Decide(Choice::Reject), "Reject"),
    ];
    if lacks_mfa {
        actions.insert(1, (MenuAction::SignIn, "Sign in again, with MFA"));
    }
    if has_list {
        actions.push((MenuAction::Quit, "Quit"));
    }
    let labels: Vec<_> = actions.iter().map(|(_, label)| *label).collect();
    // In a short window the top of the card has scrolled away, so the menu repeats the amount and
    // the record.
    let chosen = menu::choose(&card.stakes, &labels)?;
    Ok(chosen.map_or(MenuAction::Back, |index| actions[index].0))
}

/// The comment that goes with a decision.
pub enum Comment {
    /// The value of `--comment`. It is used without asking.
    FromFlag(String),
    /// Text that is filled in for the person to edit.
    Draft(String),
    /// Text that was written for a card which has since changed. It may no longer be true, so it is
    /// shown but not filled in.
    Outdated(String),
}

impl Comment {
    pub fn new(flag: Option<String>) -> Self {
        flag.map_or(Self::Draft(String::new()), Self::FromFlag)
    }

    /// Returns the comment to offer again after the API refused a decision with the comment `sent`.
    pub fn after_sending(self, sent: String) -> Self {
        if matches!(self, Self::FromFlag(_)) { self } else { Self::Draft(sent) }
    }

    /// Marks the comment as written for an earlier card, unless it is empty.
    pub fn outdated(self) -> Self {
        let (Self::FromFlag(text) | Self::Draft(text) | Self::Outdated(text)) = self;
        if text.is_empty() { Self::Draft(text) } else { Self::Outdated(text) }
    }

    /// Returns the comment to send, or `None` if the person goes back.
    pub fn ask(&self, choice: Choice) -> Result<Option<String>> {
        let draft = match self {
            Self::FromFlag(text) => return Ok(Some(text.clone())),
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

/// Asks the last question before a decision is sent, and returns whether the person confirms.
pub fn confirms(card: &Card, choice: Choice) -> Result<bool> {
    let stakes = &card.stakes;
    if choice == Choice::Approve && !card.is_understood {
        let question =
            format!("To approve {stakes} as shown above, type \"{UNRECOGNIZED_CARD_PHRASE}\":");
        let answer = prompt::typed_answer(&question, |typed| typed == UNRECOGNIZED_CARD_PHRASE)?;
        return Ok(answer == Some(true));
    }
    let verb = if choice == Choice::Approve { "Approve" } else { "Reject" };
    Ok(prompt::yes_or_no(&format!("{verb} {stakes}?"))? == Some(true))
}
