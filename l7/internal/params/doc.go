// Package params finds named values in cookies, queries, header fields and bodies.
//
// It errs towards finding a value: names match as the most lenient upstream would read them, and a
// search says when there was more than one answer. Work is linear in the input, and nothing is
// allocated once a Search's buffer has grown.
package params
