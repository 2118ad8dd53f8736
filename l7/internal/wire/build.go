package wire

import "bytes"

// Add appends a field that did not come as a line. The caller vouches for its characters, and owns
// text, which holds the earlier fields and which Add returns grown.
func (f *Fields) Add(text []byte, name string, value []byte) []byte {
	start := uint32(len(text))
	f.raw = AppendField(text, name, TrimSpace(value))
	colon, end := start+uint32(len(name)), uint32(len(f.raw))
	kind := kindOf(f.raw[start:colon])
	f.kinds |= kind
	f.lines = append(f.lines, field{start, colon, colon + 2, end - 2, end, kind})
	return f.raw
}

// Settle stands in for parsing, once the fields have been added and Method, Target and BodySize are set.
func (r *Request) Settle() error {
	if r.Len() > maxRequestFields {
		return ErrTooLarge
	}
	if span(r.Target, 0, targetChar) != len(r.Target) {
		return ErrMalformed
	}
	// Rules and the upstream could each take another of two types.
	for i, line := range r.lines {
		if line.kind == ContentType && !bytes.Equal(r.Value(i), r.First(ContentType)) {
			return ErrMalformed
		}
	}
	r.HTTP11, r.Persistent, r.ExpectsContinue = true, true, r.Lists(Expect, "100-continue")
	return r.findHost()
}

// IsCall reports whether the request is a gRPC call.
func (r *Request) IsCall() bool { return string(r.Method) == "POST" && r.IsGRPC() }

// IsGRPC reports whether the content is gRPC's, and not gRPC-Web's.
func (f *Fields) IsGRPC() bool {
	name, _, _ := bytes.Cut(MediaType(f.First(ContentType)), []byte{'+'})
	return EqualFold(name, "application/grpc")
}
