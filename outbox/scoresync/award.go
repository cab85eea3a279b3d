package scoresync

import (
	"fmt"
	"time"
)

// Award is one leader's change of one patrol's points. Awards are never merged:
// together they are the audit trail.
type Award struct {
	ID string
	// BatchID is shared by the awards of one submission.
	BatchID   string
	SectionID int64
	PatrolID  int64
	// PatrolName is empty until the patrol has been seen in OSM.
	PatrolName string
	Points     int64
	Note       string
	// UserID is the leader whose login sends the award. UserName is their name or,
	// if HelperID is set, that of the helper who made it.
	UserID   int64
	UserName string
	HelperID string
	// CreatedAt is when the award was accepted.
	CreatedAt time.Time
	// MadeAt is when the leader made it, which is earlier if it waited on a phone.
	MadeAt time.Time
	// Burst is that of its Submission. An opposite award has that of the award it undoes.
	Burst string

	// Undoes is the id of the award that this one is the opposite of.
	Undoes string
	// Undo is the request to take this award back. Its ID is empty if there is none.
	Undo Undo
	// Undoable is set on the awards that a leader submitted to a release which
	// records undos. An older one may have been undone with no trace in the ledger.
	Undoable bool
	// Correction marks an award that no leader made: the points that would mend
	// a total after a write landed late. It starts as a conflict with ReasonWentBack.
	Correction bool
	// Reset marks an award that takes its patrol to zero. Its BatchID is the id of the Standings.
	Reset bool
	// SeenInOSM marks a row that is no award, but the record of a total that was
	// changed in OSM. It is applied from the start, and History gives it only if asked.
	SeenInOSM bool

	Status Status
	// Reason says why the award is not applied. It is empty for one that
	// simply waits its turn.
	Reason Reason
	// NextTry is when a pending award is next looked at, if that is known. The
	// Service fills it in; a Ledger does not store it.
	NextTry time.Time
	// Before and After are the patrol's totals around an applied award, where
	// those are known. For a conflict, Before is the total that the doubtful
	// write started from.
	Before, After *int64
	AppliedAt     time.Time

	// WriteID names the write that a pending award is bound to, or that a
	// conflict is about.
	WriteID string
	// Target and Seen are the total that a conflict's write sent and the total
	// that OSM showed afterwards, where those are known.
	Target, Seen *int64
	// Resolution is the last answer that a leader gave about the award.
	Resolution Resolution

	// The remaining fields are the ledger's bookkeeping.

	// Seq orders the awards of a ledger. Ledger.Accept assigns it.
	Seq int64
	// Revision rises with each change, for Ledger.Commit to compare.
	Revision int64
	// MessageID is the outbox message that wakes the worker for this award.
	MessageID string
	// MessageDead is set once that message has gone to the dead letters, so
	// that its next delivery is known to be an operator's redrive.
	MessageDead bool
	// OutageSince is when an owed award first found OSM unreadable. It is zero
	// once a run has read OSM.
	OutageSince time.Time
	// FirstSentAt is the time since which OSM may have had the award, were the ledger
	// to lose its latest changes. It is zero if that is CreatedAt.
	FirstSentAt time.Time
	// DiscardedIn is the Version of the Start in which the award was discarded, if it is older than that start.
	DiscardedIn int64
}

// Message explains in a leader's words why the award is not applied. For a
// correction that awaits its answer, it is the question.
func (a Award) Message() string {
	switch {
	case a.Status != StatusConflict || a.Reason != ReasonWentBack:
		return a.Reason.Message()
	case a.Points < 0:
		return fmt.Sprintf("%s. Take %d off?", a.Note, -a.Points)
	}
	return fmt.Sprintf("%s. Put %d back?", a.Note, a.Points)
}

// Status is where an award stands.
type Status string

// The statuses of an award.
const (
	// StatusPending is on its way to OSM and needs nobody.
	StatusPending Status = "pending"
	// StatusAuthRevoked goes on by itself once its leader signs in again.
	StatusAuthRevoked Status = "auth_revoked"
	// StatusApplied is in OSM's total.
	StatusApplied Status = "applied"
	// StatusConflict may or may not be in OSM's total. A leader must say which.
	StatusConflict Status = "conflict"
	// StatusFailed is not in OSM's total. A leader can retry or discard it.
	StatusFailed Status = "failed"
	// StatusDiscarded is not in OSM's total, and a leader let it go or undid it.
	StatusDiscarded Status = "discarded"
)

// Owed reports whether the award will reach OSM with no decision by a leader.
// These are the awards that a shown total includes as pending.
func (s Status) Owed() bool { return s == StatusPending || s == StatusAuthRevoked }

func owedStatuses() []Status { return []Status{StatusPending, StatusAuthRevoked} }

func attentionStatuses() []Status { return []Status{StatusConflict, StatusFailed} }

// UnsyncedStatuses returns those of the awards that may yet be sent: owed, in conflict or failed.
func UnsyncedStatuses() []Status { return append(owedStatuses(), attentionStatuses()...) }

// bound reports whether the award is part of an open write. Nothing but the
// closing of that write may change it.
func (a Award) bound() bool { return a.Status.Owed() && a.WriteID != "" }

// free reports whether the award is owed and can be put in a write.
func (a Award) free() bool { return a.Status.Owed() && a.WriteID == "" }

// moveTo sets the status and forgets what belonged to the last one.
func (a *Award) moveTo(status Status, reason Reason) {
	a.Status, a.Reason, a.WriteID, a.OutageSince = status, reason, "", time.Time{}
	a.Before, a.After, a.Target, a.Seen = nil, nil, nil, nil
	a.DiscardedIn = 0
}

// Reason is a stable code for why an award is not applied.
type Reason string

// Why an award waits.
const (
	ReasonConfirming     Reason = "confirming"
	ReasonRateLimited    Reason = "rate_limited"
	ReasonServiceBlocked Reason = "service_blocked"
	ReasonAuthRevoked    Reason = "auth_revoked"
	ReasonUnavailable    Reason = "osm_unavailable"
	ReasonUnreadable     Reason = "points_unreadable"
	ReasonNoTerm         Reason = "no_term"
	ReasonMisconfigured  Reason = "misconfigured"
	ReasonInternal       Reason = "internal_error"
)

// Why an award failed. One that used up its attempts keeps the reason of its last.
const (
	ReasonForbidden   Reason = "forbidden"
	ReasonPatrolGone  Reason = "patrol_gone"
	ReasonRefused     Reason = "refused"
	ReasonAbandoned   Reason = "abandoned"
	ReasonBeforeReset Reason = "before_reset"
	ReasonBelowZero   Reason = "below_zero"
)

// Why an award is in conflict. ReasonPatrolGone is one too.
const (
	ReasonEdited    Reason = "edited_in_osm"
	ReasonUndecided Reason = "undecided"
	ReasonRestored  Reason = "restored"
	ReasonWentBack  Reason = "went_back"
)

// ReasonUndone is why an award was discarded if a leader undid it before it reached OSM.
const ReasonUndone Reason = "undone"

// ReasonTooSoon is why scores were not refreshed if that had only just been tried.
const ReasonTooSoon Reason = "too_soon"

// Message explains the reason in a leader's words.
func (r Reason) Message() string {
	switch r {
	case "":
		return "Saved, and on its way to OSM."
	case ReasonConfirming:
		return "OSM did not confirm a change to this patrol, so its total is being checked."
	case ReasonRateLimited:
		return "OSM is limiting requests for now."
	case ReasonServiceBlocked:
		return "OSM has blocked this application. Awards are kept until whoever runs it lifts the block."
	case ReasonAuthRevoked:
		return "OSM has signed this leader out. Their awards are kept, and are sent when they sign in again."
	case ReasonUnavailable:
		return "OSM was not answering properly."
	case ReasonUnreadable:
		return "OSM has no readable total for this patrol. Set its points in OSM."
	case ReasonNoTerm:
		return "No term has started for this section. Add one in OSM."
	case ReasonMisconfigured:
		return "OSM does not accept this server's client id and secret. Whoever runs it must correct them."
	case ReasonInternal:
		return "This server had a fault while sending the award."
	case ReasonForbidden:
		return "OSM does not let the login that made this award change the section's points."
	case ReasonPatrolGone:
		return "The patrol is no longer in OSM."
	case ReasonRefused:
		return "OSM refused the change."
	case ReasonAbandoned:
		return "The award could not be sent to OSM, and is no longer being tried."
	case ReasonBeforeReset:
		return "This was given before the totals were reset, and arrived after. Try it again to count it in the new totals."
	case ReasonBelowZero:
		return "The total has been set back in OSM since the award, which may have taken the award off already. Try it again to undo it anyway."
	case ReasonEdited:
		return "The total was changed in OSM while this award was unconfirmed. Check whether it was counted."
	case ReasonUndecided:
		return "OSM could not be checked for a day after this award was sent. Check whether it was counted."
	case ReasonRestored:
		return "This server may have been restored from a backup, so OSM may have this award already. Check whether it was counted."
	case ReasonWentBack:
		return "An old change reached OSM late and replaced the patrol's total."
	case ReasonUndone:
		return "The award was undone before it reached OSM."
	case ReasonTooSoon:
		return "OSM was asked only a moment ago. Try again in a few seconds."
	}
	return string(r)
}
