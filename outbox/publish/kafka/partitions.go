package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/patrolsync/patrolsync/outbox/publish/internal/probe"
)

// partitions knows which partitions are failing. The client takes a second or more to
// give up on one, and if every batch spent that long, the others' messages would queue.
type partitions struct {
	failing probe.Set[partition]
	// counts has the number of partitions of each topic, as of its last failure.
	counts sync.Map
}

type partition struct {
	topic  string
	number int
}

// admission is one call's use of the partitions of a topic.
type admission struct {
	*partitions
	topic string
	// entered has the answer of probe.Set.Enter for each partition that was asked for.
	entered map[int]error
	// failures has the cause of each partition that has failed in this call.
	failures map[int]error
}

func (p *partitions) admit(topic string) admission {
	return admission{partitions: p, topic: topic, entered: map[int]error{}, failures: map[int]error{}}
}

func (a admission) count() int {
	stored, _ := a.counts.Load(a.topic)
	count, _ := stored.(int)
	return count
}

// expected returns the partition that the default partitioner gives r, or -1 if that is not known.
func (a admission) expected(r *kgo.Record) int {
	count := a.count()
	if count == 0 || r.Key == nil {
		return -1
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(a.topic).Partition(r, count)
}

// enter returns an error if r should not be sent now.
func (a admission) enter(r *kgo.Record) error {
	number := a.expected(r)
	if _, asked := a.entered[number]; !asked && number >= 0 {
		a.entered[number] = a.failing.Enter(partition{a.topic, number})
	}
	return a.entered[number]
}

// failed blames the partition of r, in a topic that has count of them.
func (a admission) failed(r *kgo.Record, count int, cause error) {
	a.counts.Store(a.topic, count)
	// Under a partitioner of the user's own, nothing says which other keys share the partition.
	if r.Key == nil || a.expected(r) == int(r.Partition) {
		a.failures[int(r.Partition)] = cause
	}
}

// leave ends the call, and reports whether it found every partition of the topic failing.
func (a admission) leave() (allFailing bool) {
	for number, refusal := range a.entered {
		if refusal == nil && a.failures[number] == nil {
			a.failing.Leave(partition{a.topic, number}, nil)
		}
	}
	for number, cause := range a.failures {
		a.failing.Leave(partition{a.topic, number}, cause)
	}
	allFailing = len(a.failures) > 0
	for number := 0; allFailing && number < a.count(); number++ {
		allFailing = a.failing.Failing(partition{a.topic, number})
	}
	return allFailing
}
