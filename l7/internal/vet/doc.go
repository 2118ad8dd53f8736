// Package vet finds what is wrong with the meaning of a policy. The rest of l7 relies on it having passed.
//
// It reports the first fault, the same one every time, with its place in a policy file.
package vet
