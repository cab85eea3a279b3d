package osmclient

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

// The parsers drop the errors of encoding/json, which can quote their input.

const (
	longestName = 1024
	// largestNumber is the most that a browser holds exactly. It also leaves
	// room to add to a total without overflow.
	largestNumber = 1<<53 - 1
)

// object is a JSON object whose values have not been read.
type object map[string]json.RawMessage

// parseObject also takes [], which is how OSM writes an empty object.
func parseObject(raw []byte) (object, bool) {
	if bytes.HasPrefix(raw, []byte("[")) {
		if string(bytes.TrimSpace(raw[1:])) != "]" {
			return nil, false
		}
		return object{}, true
	}
	var o object
	if json.Unmarshal(raw, &o) != nil {
		return nil, false
	}
	return o, o != nil
}

// text reads a string or a number. Anything else is empty.
func (o object) text(key string) string {
	raw := o[key]
	if len(raw) > 0 && (raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9') {
		return text.Clean(string(raw), longestName)
	}
	var s string
	if json.Unmarshal(raw, &s) != nil {
		return ""
	}
	return text.Clean(strings.TrimSpace(s), longestName)
}

// number reads a whole number, written as a number or as a string.
func (o object) number(key string) (int64, bool) {
	digits := o.text(key)
	whole, fraction, _ := strings.Cut(digits, ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	if err != nil || len(digits) > 32 || strings.Trim(fraction, "0") != "" || n > largestNumber || n < -largestNumber {
		return 0, false
	}
	return n, true
}

// list reads an array. A missing or null one is empty, and an object, which is
// how OSM writes an array with gaps, gives its values.
func (o object) list(key string) ([]json.RawMessage, bool) {
	var items []json.RawMessage
	if o[key] == nil || json.Unmarshal(o[key], &items) == nil {
		return items, true
	}
	keyed, ok := parseObject(o[key])
	for _, k := range slices.Sorted(maps.Keys(keyed)) {
		items = append(items, keyed[k])
	}
	return items, ok
}

func parseProfile(raw []byte) (Profile, error) {
	data, _ := parseObject(raw)
	profile := Profile{Name: data.text("full_name")}
	if profile.UserID, _ = data.number("user_id"); profile.UserID <= 0 {
		return Profile{}, errors.New("$.data.user_id is not an id")
	}
	sections, ok := data.list("sections")
	if !ok {
		return Profile{}, errors.New("$.data.sections is not a list")
	}
	for i, raw := range sections {
		fields, _ := parseObject(raw)
		section := Section{
			Name:      fields.text("section_name"),
			GroupName: fields.text("group_name"),
			Type:      fields.text("section_type"),
			Terms:     parseTerms(fields),
		}
		if section.ID, _ = fields.number("section_id"); section.ID <= 0 {
			return Profile{}, fmt.Errorf("$.data.sections[%d].section_id is not an id", i)
		}
		section.GroupID, _ = fields.number("group_id")
		profile.Sections = append(profile.Sections, section)
	}
	return profile, nil
}

// parseTerms leaves out a term that cannot be read, which should not keep a
// leader from signing in.
func parseTerms(section object) []Term {
	var terms []Term
	items, _ := section.list("terms")
	for _, raw := range items {
		fields, _ := parseObject(raw)
		term := Term{Name: fields.text("name"), Start: fields.text("startdate"), End: fields.text("enddate")}
		term.ID, _ = fields.number("term_id")
		if _, _, ok := term.Span(time.UTC); ok && term.ID > 0 {
			terms = append(terms, term)
		}
	}
	return terms
}

// parsePatrols refuses a reply that it only partly understands: a patrol that
// was passed over would look deleted, and its awards would fail.
func parsePatrols(entries object) ([]Patrol, error) {
	patrols := make([]Patrol, 0, len(entries))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		id, err := strconv.ParseInt(key, 10, 64)
		if key == "unallocated" || err == nil && id <= 0 {
			continue
		}
		if err != nil || key != strconv.FormatInt(id, 10) {
			return nil, errors.New("$ has a key that is not a patrol's id")
		}
		patrol, err := parsePatrol(id, entries[key])
		if err != nil {
			return nil, err
		}
		patrols = append(patrols, patrol)
	}
	slices.SortFunc(patrols, func(a, b Patrol) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), cmp.Compare(a.ID, b.ID))
	})
	return patrols, nil
}

func parsePatrol(id int64, raw []byte) (Patrol, error) {
	fields, ok := parseObject(raw)
	if !ok {
		return Patrol{}, errors.New("$.<patrol> is not an object")
	}
	if inner, ok := fields.number("patrolid"); ok && inner != id {
		return Patrol{}, errors.New("$.<patrol>.patrolid differs from its key")
	}
	members, _ := fields.list("members")
	points, readable := fields.number("points")
	return Patrol{ID: id, Name: fields.text("name"), Points: points, PointsUnreadable: !readable, Members: len(members)}, nil
}
