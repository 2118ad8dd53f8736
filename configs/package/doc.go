// Package packaging holds no code, only what "make package" puts into the .deb, and the script that does it.
//
// Invariants:
//   - The package's version is derived from the one that Go stamps into the binary, so the two cannot differ.
//   - A first install starts nothing. A later one hands the ports over, and never stops a running proxy.
//   - The unit names only flags that exist, and the sample policy is valid under them.
package packaging
