// Package archtest holds the tests of the repository's layout and import rules.
package archtest
