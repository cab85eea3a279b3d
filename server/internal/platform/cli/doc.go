// Package cli is what both programs need to start: their command line and
// environment, their logger and their version.
//
// A field tagged setting:"SOME_NAME" comes from the flag --some-name, else from
// that variable, else from its default tag. Space around a value is dropped,
// and a blank one is the default. A number or duration may have min and max
// tags, and a string a oneof tag. A wrong value does not stop the reading, so
// that one error can name them all.
package cli
