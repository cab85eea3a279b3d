package osmtest

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/patrolsync/patrolsync/osmclient"
)

// carryOut does what a healthy OSM does with a call.
func (f *Fake) carryOut(call request) response {
	f.mu.Lock()
	defer f.mu.Unlock()
	if call.Endpoint == osmclient.EndpointToken {
		return f.token(call)
	}
	now, token := f.cfg.Now(), f.access[call.credential]
	if !f.live(token) || token.expiries != f.users[token.userID].expiries {
		return answerAs(TokenDead)
	}
	u := f.users[token.userID]
	f.openWindow(u)
	var r response
	if u.remaining > 0 {
		u.remaining--
		r = f.api(u, token, call)
	} else {
		r = answerAs(RateLimited)
		r.header.Set("Retry-After", seconds(u.reset.Sub(now)))
	}
	r.header.Set("X-Ratelimit-Limit", strconv.Itoa(f.cfg.Limit))
	r.header.Set("X-Ratelimit-Remaining", strconv.Itoa(u.remaining))
	r.header.Set("X-Ratelimit-Reset", seconds(u.reset.Sub(now)))
	return r
}

// api answers "status": false for a term or a patrol that does not exist. What
// OSM says then is not known, and that reply tells a client least.
func (f *Fake) api(u *user, token grant, call request) response {
	right, s := u.rights[call.SectionID], f.sections[call.SectionID]
	switch {
	case !token.allows(call.needs):
		return answerAs(Forbidden)
	case call.added != nil:
		return answer(http.StatusOK, "") // serve asks the endpoint, once the fake is unlocked.
	case call.Endpoint == osmclient.EndpointProfile:
		return profileReply(f.profile(u))
	case right < ReadOnly, right < Full && call.Endpoint == osmclient.EndpointSetPoints:
		return answerAs(Forbidden)
	case call.Endpoint == osmclient.EndpointPatrols:
		if !slices.ContainsFunc(s.Terms, func(t osmclient.Term) bool { return t.ID == call.TermID }) {
			return answerAs(StatusFalse)
		}
		return f.patrolsReply(s)
	case call.Effect == LateWrite:
		f.held = append(f.held, call.Call)
	case !f.write(call.Call):
		return answerAs(StatusFalse)
	}
	if f.cfg.OtherSpelling {
		return answer(http.StatusOK, "{}")
	}
	return answer(http.StatusOK, "[]")
}

// write reports whether the patrol exists.
func (f *Fake) write(call Call) bool {
	patrol := f.sections[call.SectionID].patrols[call.PatrolID]
	if patrol != nil {
		patrol.Points, patrol.PointsUnreadable = call.Total, false
	}
	return patrol != nil
}

func profileReply(p osmclient.Profile) response {
	sections := []any{}
	for _, s := range p.Sections {
		terms := []any{}
		for _, t := range s.Terms {
			terms = append(terms, map[string]any{"term_id": t.ID, "name": t.Name, "startdate": t.Start, "enddate": t.End})
		}
		sections = append(sections, map[string]any{
			"section_id": s.ID, "section_name": s.Name, "group_id": s.GroupID, "group_name": s.GroupName, "section_type": s.Type, "terms": terms,
		})
	}
	return answerJSON(map[string]any{"status": true, "error": nil, "data": map[string]any{
		"user_id": p.UserID, "full_name": p.Name, "email": strconv.FormatInt(p.UserID, 10) + EmailDomain, "sections": sections,
	}})
}

type member struct {
	FirstName string `json:"firstname"`
}

type patrolJSON struct {
	ID        any      `json:"patrolid"`
	SectionID any      `json:"sectionid,omitempty"`
	Name      string   `json:"name"`
	Active    any      `json:"active,omitempty"`
	Points    any      `json:"points"`
	Members   []member `json:"members"`
}

func (f *Fake) patrolsReply(s *section) response {
	switch {
	case len(s.patrols) > 0:
	case f.cfg.OtherSpelling:
		return answer(http.StatusOK, "[]")
	default:
		return answer(http.StatusOK, "{}")
	}
	number := func(n int64) any {
		if f.cfg.OtherSpelling {
			return n
		}
		return strconv.FormatInt(n, 10)
	}
	entries := map[string]any{
		"-2":          patrolJSON{ID: number(-2), Name: "Leaders", Points: number(0), Members: members(1)},
		"unallocated": map[string]any{"members": members(1)},
	}
	for id, p := range s.patrols {
		entry := patrolJSON{ID: number(id), SectionID: number(s.ID), Name: p.Name, Active: number(1), Members: members(p.Members)}
		if !p.PointsUnreadable {
			entry.Points = number(p.Points)
		}
		entries[strconv.FormatInt(id, 10)] = entry
	}
	return answerJSON(entries)
}

func members(n int) []member { return slices.Repeat([]member{{MemberName}}, n) }
