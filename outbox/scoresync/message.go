package scoresync

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

// Topic is the outbox topic of awards. The key of a message is its section's id.
const Topic = "scores"

const lookupChunk = 500

// payload is the body of a message. One with no award only wakes its section.
type payload struct {
	AwardID string `json:"awardId,omitempty"`
}

func (s *Service) newMessage(sectionID int64, body payload) outbox.Message {
	encoded, _ := json.Marshal(body) // A struct of one string cannot fail.
	return outbox.Message{ID: s.cfg.NewID(), Topic: Topic, Key: strconv.FormatInt(sectionID, 10), Payload: encoded}
}

// attachMessage gives the award a new message, which makes any earlier one obsolete.
func (s *Service) attachMessage(a *Award) outbox.Message {
	message := s.newMessage(a.SectionID, payload{AwardID: a.ID})
	a.MessageID, a.MessageDead = message.ID, false
	return message
}

// awardsOf returns the awards whose present messages are in the batch, oldest first.
func (s *Service) awardsOf(ctx context.Context, batch []outbox.Delivery) ([]Award, error) {
	var ids []string
	delivered := make(map[string]bool, len(batch))
	for _, d := range batch {
		var body payload
		if json.Unmarshal(d.Payload, &body) == nil && body.AwardID != "" && text.Storable(body.AwardID) {
			ids, delivered[d.ID] = append(ids, body.AwardID), true
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	awards, err := s.oldestFirst(ctx, Filter{IDs: ids})
	return filter(awards, func(a Award) bool { return delivered[a.MessageID] }), err
}

// messagesOf returns the awards' messages by id. Those that are gone are absent.
func (s *Service) messagesOf(ctx context.Context, awards []Award) (map[string]outbox.Entry, error) {
	entries := make(map[string]outbox.Entry, len(awards))
	for chunk := range slices.Chunk(awards, lookupChunk) {
		found, err := s.cfg.Outbox.Lookup(ctx, Topic, messageIDs(chunk)...)
		if err != nil {
			return nil, err
		}
		maps.Copy(entries, found)
	}
	return entries, nil
}

func messageIDs(awards []Award) []string {
	ids := make([]string, len(awards))
	for i, a := range awards {
		ids[i] = a.MessageID
	}
	return ids
}

// waitOf reads from a message why its award waits and, if that is in the future, until when.
func waitOf(entry outbox.Entry, now time.Time) (reason Reason, until time.Time) {
	if entry.DueAt.After(now) {
		until = entry.DueAt
	}
	switch entry.ErrorCode {
	case outbox.ReasonLeaseExpired:
		return ReasonInternal, until
	case string(ReasonAuthRevoked):
		return "", until // The award is pending again, so its leader has signed in since.
	}
	return Reason(entry.ErrorCode), until
}

const holdPrefix = string(StatusAuthRevoked) + ":"

// holdReason is what a revoked leader's messages wait for, and heldFor is its inverse.
func holdReason(userID int64) string { return holdPrefix + strconv.FormatInt(userID, 10) }

func heldFor(reason string) int64 {
	userID, _ := strconv.ParseInt(strings.TrimPrefix(reason, holdPrefix), 10, 64)
	return userID
}
