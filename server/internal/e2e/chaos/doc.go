// Package chaos has three real server processes take awards while they, Postgres,
// Redis and OSM fail, and while Postgres goes back in time. `make chaos` runs it at full length.
package chaos
