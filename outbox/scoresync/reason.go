package scoresync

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
	ReasonForbidden  Reason = "forbidden"
	ReasonPatrolGone Reason = "patrol_gone"
	ReasonRefused    Reason = "refused"
	ReasonAbandoned  Reason = "abandoned"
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
		return "OSM has ended the login. Its awards go on after the next sign-in with it."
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
	case ReasonEdited:
		return "The total was changed in OSM while this award was unconfirmed. Check whether it was counted."
	case ReasonUndecided:
		return "OSM could not be checked for a day after this award was sent. Check whether it was counted."
	case ReasonRestored:
		return "This server was restored from a backup. Check whether the award was counted."
	case ReasonWentBack:
		return "An old change reached OSM late and replaced the patrol's total."
	case ReasonUndone:
		return "The award was undone before it reached OSM."
	case ReasonTooSoon:
		return "OSM was asked only a moment ago. Try again in a few seconds."
	}
	return string(r)
}
