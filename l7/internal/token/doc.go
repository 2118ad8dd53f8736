// Package token verifies JSON Web Tokens and remembers those that were good.
//
// A key decides which algorithms it accepts, never the token. A token must expire. What is remembered
// lasts only until then, or until the keys change, and cannot be made into a token again: of the
// signature only a keyed hash is kept. Looking a token up takes no lock and allocates nothing.
package token
