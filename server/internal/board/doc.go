// Package board is everything about scoreboards.
//
//   - [Pairings] gives a board its token, by the device flow of RFC 8628: the
//     board shows a code, and a leader who is signed in approves it.
//   - [Devices] is what a paired board calls: its scores and its socket. A
//     read-only link gets its scores there too. Leaders choose with a [Display]
//     whether both get totals, tonight's points, or a reveal.
//   - [Routes] is how leaders manage a board's name, schedule, guests and timer.
//   - [Store] keeps the boards for all three, and [Directory] finds the leaders of a section.
package board
