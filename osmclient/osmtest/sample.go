package osmtest

import (
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// The ids of what [Fake.AddSample] adds.
const (
	Leader      = 4101 // leads Scouts and Cubs
	OtherLeader = 4102 // leads Scouts alone

	Scouts     = 9001
	ScoutsTerm = 301
	Eagles     = 501
	Foxes      = 502
	Hawks      = 503
	Otters     = 504
	Owls       = 505
	Wolves     = 506

	Cubs     = 9002
	CubsTerm = 302
	BlueSix  = 601
	GreenSix = 602
	RedSix   = 603
)

// AddSample adds two leaders and two sections, and returns f. Every patrol has
// members and 0 points. Each section has one term, from 30 days ago to 90 ahead.
func (f *Fake) AddSample() *Fake {
	now := f.cfg.Now()
	section := func(id, termID int64, name, kind string) osmclient.Section {
		return osmclient.Section{ID: id, Name: name, GroupID: 1001, GroupName: "1st Example", Type: kind, Terms: []osmclient.Term{{
			ID:    termID,
			Name:  "This term",
			Start: now.AddDate(0, 0, -30).Format(time.DateOnly),
			End:   now.AddDate(0, 0, 90).Format(time.DateOnly),
		}}}
	}
	patrol := func(id int64, name string) osmclient.Patrol { return osmclient.Patrol{ID: id, Name: name, Members: 2} }
	f.AddSection(section(Scouts, ScoutsTerm, "Scouts", "scouts"),
		patrol(Eagles, "Eagles"), patrol(Foxes, "Foxes"), patrol(Hawks, "Hawks"),
		patrol(Otters, "Otters"), patrol(Owls, "Owls"), patrol(Wolves, "Wolves"))
	f.AddSection(section(Cubs, CubsTerm, "Cubs", "cubs"),
		patrol(BlueSix, "Blue Six"), patrol(GreenSix, "Green Six"), patrol(RedSix, "Red Six"))
	f.AddUser(Leader, "Test Leader", Scouts, Cubs)
	f.AddUser(OtherLeader, "Other Leader", Scouts)
	return f
}
