package sqlitestore

import (
	"database/sql/driver"
	"encoding/json"

	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// candidate is a message that a claim has met.
type candidate struct {
	seq      int64
	expiries int
	lead     bool // It is the first of its key in the batch, and marks the key as leased.
}

// span is messages with consecutive numbers, of which only the first may be a lead.
type span struct {
	first, last int64
	lead        bool
}

// spans lets one statement cover many messages: a batch is often a single span.
func spans(candidates []candidate) (all []span) {
	for _, c := range candidates {
		if n := len(all); n > 0 && all[n-1].last+1 == c.seq && !c.lead {
			all[n-1].last++
		} else {
			all = append(all, span{first: c.seq, last: c.seq, lead: c.lead})
		}
	}
	return all
}

// seqList is a lease's messages, which its row holds as an array of their numbers.
type seqList []candidate

func (l seqList) Value() (driver.Value, error) {
	seqs := make([]int64, len(l))
	for i, c := range l {
		seqs[i] = c.seq
	}
	encoded, err := json.Marshal(seqs)
	return string(encoded), err
}

func (l *seqList) Scan(src any) error {
	var (
		raw  column.Text
		seqs []int64
	)
	if err := raw.Scan(src); err != nil {
		return err
	}
	err := json.Unmarshal([]byte(raw), &seqs)
	*l = make(seqList, len(seqs))
	for i, seq := range seqs {
		(*l)[i].seq = seq
	}
	return err
}
