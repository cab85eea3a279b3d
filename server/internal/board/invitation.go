package board

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"
)

// Invitation lets one leader bring one section to a board as a guest.
type Invitation struct {
	// Seed gives the code only together with the server's key, so that a copy of the database opens nothing.
	Seed string `json:"seed,omitempty"`
	// Shift is added to what Seed gives, to keep a code that was handed out before there were seeds.
	Shift uint64 `json:"shift,omitempty"`
	// ClearCode is such a code, until [Store.HideCodes] has run.
	ClearCode string    `json:"code,omitempty"`
	From      int64     `json:"from"`
	ExpiresAt time.Time `json:"expiresAt"`
	// AcceptedFor is the section that has used it. It is kept so that a repeated acceptance succeeds.
	AcceptedFor int64 `json:"acceptedFor,omitempty"`
}

// Open reports whether the invitation has yet to be used.
func (i Invitation) Open() bool { return i.Seed+i.ClearCode != "" && i.AcceptedFor == 0 }

// Code returns the invitation's code under a key, or "" if there is no invitation.
func (i Invitation) Code(key []byte) string {
	if i.Seed == "" {
		return i.ClearCode
	}
	return codeOf(i.seeded(key) + i.Shift)
}

// seeded returns the number of the code that Seed gives.
func (i Invitation) seeded(key []byte) uint64 {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("invitation\x00" + i.Seed))
	return binary.BigEndian.Uint64(mac.Sum(nil)) % codeCount
}

// HideCodes makes each invitation that an earlier release stored in clear need the key, and
// reports whether there were any. Their codes stay the same.
func (s *Store) HideCodes(ctx context.Context, key []byte) (found bool, err error) {
	// This also finds one that has expired, which saving its board drops.
	boards, err := s.read(ctx, "invitation LIKE '____-____'")
	if err != nil {
		return false, err
	}
	for _, listed := range boards {
		_, err := s.Update(ctx, listed.ID, func(b *Board) error {
			if i := &b.Invitation; i.ClearCode != "" {
				i.Seed = rand.Text()
				i.Shift, i.ClearCode = (numberOf(i.ClearCode)+codeCount-i.seeded(key))%codeCount, ""
			}
			return nil
		})
		if err != nil && !errors.Is(err, ErrNoBoard) {
			return true, err
		}
	}
	return len(boards) > 0, nil
}
