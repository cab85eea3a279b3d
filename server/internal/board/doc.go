// Package board is what a scoreboard is, and where it is kept: [Board], with its
// [Schedule] and [Timer], the [Store], and the [Directory] of a section's leaders.
// The packages below it speak HTTP:
//
//   - pairing gives a board its token, once a leader has approved the code that it shows.
//   - device is what a paired board or a read-only link calls: its scores and its socket.
//   - manage is what leaders set: a board's name, schedule, guests and timer, and a section's display.
package board
