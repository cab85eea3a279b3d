//go:build !linux

package sdk

// birthOf tells nothing here, where a copy may be given the original's time of birth.
func birthOf(string) string { return "" }
