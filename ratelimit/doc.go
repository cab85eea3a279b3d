// Package ratelimit keeps an application within the limits of Online Scout
// Manager. A [Guard] wraps an osmclient.Client, learns from every reply, and
// refuses locally what OSM would refuse:
//
//   - A user's budget. Reads for boards stop early (see [ForBoard]), and at 0
//     nothing is sent until the window resets.
//   - A user block, after a 429, until its Retry-After.
//   - The service block, after a sign that OSM has blocked the application. It
//     stops every call until an operator lifts it.
//   - An endpoint that answered 410 three times running, which this process
//     leaves alone for an hour.
//
// [Guard.Pace] says how to space work that can wait, so that a budget lasts its hour.
//
// Budgets and user blocks are shared through a [Cache], and the service block
// through a [BlockStore]. Packages memlimit, sqllimit, redislimit and kvlimit have
// backends, and ratelimittest checks another.
//
// # When a backend fails
//
// Without the Cache calls go on, under the limits that this process has seen
// for itself: the worst outcome is a 429. Without the BlockStore no call goes
// out, since calling while blocked can make a block permanent. A block that
// could not be saved holds in this process, and each later call tries to save
// it again, as does [Guard.Run].
package ratelimit
