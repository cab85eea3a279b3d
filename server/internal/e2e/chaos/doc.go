// Package chaos has one test: three real server processes take awards while
// they, Postgres, Redis and OSM fail. `make chaos` runs it at full length.
package chaos
