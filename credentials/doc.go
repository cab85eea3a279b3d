// Package credentials keeps each leader's OSM login, apart from any web
// session, so that work done on their behalf goes on after they log out.
//
// A [Manager] stores tokens encrypted and bound to the user, with the user's
// last profile, and hands out an access token that is fit to use. Packages
// memcreds and sqlcreds have its [Store], and credentialstest checks another.
//
// OSM's refresh tokens work once. Replicas take turns to refresh under a lock,
// but nothing rests on the lock: every change is a compare-and-set, a refusal
// revokes only the token that was refused, and saving any new pair undoes a
// revocation. What no client can mend is a refresh whose reply is lost, or a
// process that dies between the reply and the save: the leader then has to sign
// in again.
package credentials
