// Package policy describes what the HTTP proxy enforces, as plain data with every default filled in.
//
// A limit, size or duration of zero is off. Files are here by their content, never by their names.
// A Policy is never changed once it has been applied. In a pattern, * matches any text.
package policy
