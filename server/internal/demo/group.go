package demo

import (
	"fmt"
	"net/http"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// A leader whom the server does not let in, with their section and its group.
const (
	outsider        = 4103
	outsiderSection = 9101
	outsiderGroup   = 1002
)

// newFake returns the sample group, in a term that outlasts any demo, and a leader of another group.
func newFake() *osmtest.Fake {
	fake := osmtest.New(osmtest.Config{}).AddSample()
	for _, section := range fake.Sections() {
		term := section.Terms[0]
		term.Name, term.End = "Term 1", time.Now().AddDate(10, 0, 0).Format(time.DateOnly)
		fake.SetTerms(section.ID, term)
	}
	fake.AddSection(osmclient.Section{ID: outsiderSection, Name: "Explorers", Type: "explorers", GroupID: outsiderGroup, GroupName: "2nd Example"})
	fake.AddUser(outsider, "Leader of Another Group", outsiderSection)
	return fake
}

// Sections returns those of the server's own group.
func (p *panel) Sections() []osmclient.Section {
	return p.Profile(osmtest.Leader).Sections
}

// resetTotals takes every total to 0, as a leader can on OSM's own site.
func (p *panel) resetTotals(w http.ResponseWriter, r *http.Request) {
	for _, section := range p.Sections() {
		for _, patrol := range p.Patrols(section.ID) {
			p.SetTotal(section.ID, patrol.ID, 0)
		}
	}
	done(w, r, "Every total is 0.")
}

// nextTerm starts a new term today in each section, and leaves the totals as they are.
func (p *panel) nextTerm(w http.ResponseWriter, r *http.Request) {
	p.changing.Lock()
	defer p.changing.Unlock()
	// The day in UTC has always begun in London, which is the server's zone.
	now := time.Now().UTC()
	var next osmclient.Term
	for _, section := range p.Sections() {
		last := &section.Terms[len(section.Terms)-1]
		// The step keeps the sections' ids apart.
		next = osmclient.Term{ID: last.ID + 10, Name: fmt.Sprintf("Term %d", len(section.Terms)+1), Start: now.Format(time.DateOnly), End: last.End}
		last.End = max(last.Start, now.AddDate(0, 0, -1).Format(time.DateOnly))
		p.SetTerms(section.ID, append(section.Terms, next)...)
	}
	done(w, r, next.Name+" has begun.")
}
