// Package migrationtools tests the printed schema with the real goose and
// golang-migrate. It is a module apart, so that the SDK depends on neither.
package migrationtools
