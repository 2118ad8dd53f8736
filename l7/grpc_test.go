package l7_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"seawall/l7/policy"
	"seawall/netedge"
)

// service is a grpc-go server whose methods go by their names. It tells when a Wait begins and ends.
type service struct {
	*grpc.Server
	address string
	waits   chan string
}

func newService(t *testing.T, options ...grpc.ServerOption) *service {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := &service{address: listener.Addr().String(), waits: make(chan string, 8)}
	s.Server = grpc.NewServer(append(options, grpc.UnknownServiceHandler(s.handle))...)
	go s.Serve(listener) //nolint:errcheck // it ends with the test
	t.Cleanup(s.Stop)
	return s
}

func (s *service) handle(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	asked, _ := metadata.FromIncomingContext(stream.Context())
	stream.SetTrailer(metadata.MD{"back-bin": asked["there-bin"], "client": asked["x-real-ip"]})
	switch method {
	case "/test/Fail":
		return status.Error(codes.NotFound, "no such thing: 100%")
	case "/test/Wait":
		s.waits <- "begun"
		<-stream.Context().Done()
		s.waits <- "ended"
		return stream.Context().Err()
	}
	var all []byte
	for {
		var message wrapperspb.BytesValue
		err := stream.RecvMsg(&message)
		switch {
		case errors.Is(err, io.EOF) && method == "/test/Join":
			return stream.SendMsg(wrapperspb.Bytes(all))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case method == "/test/Join":
			all = append(all, message.Value...)
		case method == "/test/Split":
			for word := range strings.FieldsSeq(string(message.Value)) {
				_ = stream.SendMsg(wrapperspb.Bytes([]byte(word))) // a failure shows in the next RecvMsg
			}
		default:
			_ = stream.SendMsg(&message) // likewise
		}
	}
}

// caller is a grpc-go client of a site.
type caller struct {
	*site
	*grpc.ClientConn
	ctx context.Context
}

func newCaller(t *testing.T, origin string, changes ...func(*setup)) caller {
	s := newSite(t, origin, append(changes, overH2)...)
	security := insecure.NewCredentials()
	if len(s.setup.rules.Certificates) > 0 {
		security = credentials.NewTLS(s.clientTLS())
	}
	conn, err := grpc.NewClient(s.listener.Addr().String(), grpc.WithTransportCredentials(security))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	return caller{s, conn, ctx}
}

func (c caller) unary(method, text string, options ...grpc.CallOption) (string, error) {
	var answer wrapperspb.BytesValue
	err := c.Invoke(c.ctx, method, wrapperspb.Bytes([]byte(text)), &answer, options...)
	return string(answer.Value), err
}

type call struct {
	grpc.ClientStream
	t *testing.T
}

func (c caller) begin(method string) call {
	stream, err := c.NewStream(c.ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	must(c.t, err)
	return call{stream, c.t}
}

func (c call) say(text string) {
	c.t.Helper()
	must(c.t, c.SendMsg(wrapperspb.Bytes([]byte(text))))
}

func (c call) hear(want string) {
	c.t.Helper()
	var message wrapperspb.BytesValue
	must(c.t, c.RecvMsg(&message))
	if string(message.Value) != want {
		c.t.Fatalf("heard %.50q, want %.50q", message.Value, want)
	}
}

func (c call) endsWith(code codes.Code, message string) {
	c.t.Helper()
	err := c.RecvMsg(new(wrapperspb.BytesValue))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	wantStatus(c.t, err, code, message)
}

func wantStatus(t *testing.T, err error, code codes.Code, message string) {
	t.Helper()
	if got := status.Convert(err); got.Code() != code || !strings.Contains(got.Message(), message) {
		t.Fatalf("got %v, want %v %q", err, code, message)
	}
}

func TestGRPCCallsOfEveryKind(t *testing.T) {
	for name, security := range map[string]func(*setup){"tls": withTLS(t), "plain": func(*setup) {}} {
		t.Run(name, func(t *testing.T) {
			c, large := newCaller(t, newService(t).address, security), noise(3<<20)
			c.ctx = metadata.AppendToOutgoingContext(c.ctx, "there-bin", "\x00\xff")
			for _, text := range []string{"", "hello", large} {
				var trailers metadata.MD
				answer, err := c.unary("/test/Echo", text, grpc.Trailer(&trailers))
				must(t, err)
				if answer != text || strings.Join(append(trailers["back-bin"], trailers["client"]...), " ") != "\x00\xff 127.0.0.1" {
					t.Errorf("%d bytes came back as %d, with trailers %v", len(text), len(answer), trailers)
				}
			}
			_, err := c.unary("/test/Fail", "")
			wantStatus(t, err, codes.NotFound, "no such thing: 100%")

			join, split, echo := c.begin("/test/Join"), c.begin("/test/Split"), c.begin("/test/Echo")
			split.say("a b c")
			must(t, split.CloseSend())
			for _, word := range []string{"a", "b", "c"} {
				split.hear(word)
				join.say(word)
				echo.say(word)
				echo.hear(word)
			}
			join.say(large)
			must(t, join.CloseSend())
			must(t, echo.CloseSend())
			join.hear("abc" + large)
			for _, ended := range []call{join, split, echo} {
				ended.endsWith(codes.OK, "")
			}
		})
	}
}

func TestAQuietGRPCStreamLasts(t *testing.T) {
	c := newCaller(t, newService(t).address)
	echo, join := c.begin("/test/Echo"), c.begin("/test/Join")
	for range 4 {
		join.say("a")
		echo.say("a")
		echo.hear("a")
		c.advance(20 * time.Minute)
	}
	must(t, join.CloseSend())
	join.hear("aaaa")
	c.advance(41 * time.Minute)
	echo.endsWith(codes.DeadlineExceeded, "upstream_timeout")
}

func TestAGRPCMessageThatStallsIsASlowBody(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), overH2, withTLS(t))
	f := s.dialH2("127.0.0.2")
	f.open(1, false, h2Head("POST", "/test/Echo", "content-type", "application/grpc"))
	upstream := origin.acceptH2()
	upstream.gets("1 POST /test/Echo")
	must(t, f.WriteData(1, false, []byte("\x00\x00\x00\x00\x09half")))
	upstream.gets("1 data \x00\x00\x00\x00\x09half")
	s.advance(15 * time.Second)
	upstream.gets("1 reset CANCEL")
	if census := s.edge.Census(); census.Refused["slow_body"] != 1 {
		t.Errorf("refusals %v", census.Refused)
	}
}

func TestMaxBodyHoldsForEachMessageOnceTheServiceHasAnswered(t *testing.T) {
	c, text := newCaller(t, newService(t).address, func(s *setup) { s.Default.MaxBody = 100 << 10 }), noise(60<<10)
	echo, join := c.begin("/test/Echo"), c.begin("/test/Join")
	for range 5 {
		echo.say(text)
		echo.hear(text)
	}
	echo.say(text + text)
	echo.endsWith(codes.ResourceExhausted, "size")
	join.say(text)
	join.say(text)
	join.endsWith(codes.ResourceExhausted, "size")
}

func TestGRPCCallsEndFromEitherSide(t *testing.T) {
	service := newService(t)
	c := newCaller(t, service.address)
	impatient := c
	var cancel context.CancelFunc
	impatient.ctx, cancel = context.WithCancel(c.ctx)
	impatient.begin("/test/Wait")
	<-service.waits
	cancel()
	<-service.waits

	waiting := c.begin("/test/Wait")
	must(t, waiting.CloseSend())
	<-service.waits
	c.until("the call times out", func(census netedge.Census) bool {
		c.advance(20 * time.Second)
		return census.Refused["upstream_timeout"] == 1
	})
	waiting.endsWith(codes.DeadlineExceeded, "upstream_timeout")
	<-service.waits

	echo := c.begin("/test/Echo")
	echo.say("a")
	echo.hear("a")
	service.Stop()
	echo.endsWith(codes.Unavailable, "upstream_error")
	_, err := c.unary("/test/Echo", "")
	wantStatus(t, err, codes.Unavailable, "upstream_error")
}

func TestAServersResetAtTheCallsDeadlineIsNoOutage(t *testing.T) {
	origin := newRawOrigin(t)
	waiting := newCaller(t, origin.address()).begin("/test/Wait")
	upstream := origin.acceptH2()
	upstream.gets("1 POST /test/Wait")
	must(t, upstream.WriteRSTStream(1, http2.ErrCodeCancel))
	waiting.endsWith(codes.DeadlineExceeded, "")
}

func TestGRPCCallsBeyondTheServersStreamLimit(t *testing.T) {
	c := newCaller(t, newService(t, grpc.MaxConcurrentStreams(3)).address)
	var calls []call
	for range 20 {
		calls = append(calls, c.begin("/test/Echo"))
	}
	for _, echo := range calls {
		echo.say("a")
		echo.hear("a")
	}
}

func TestARefusedCallGetsItsStatus(t *testing.T) {
	service := newService(t)
	for reason, c := range map[string]struct {
		change func(*setup)
		want   codes.Code
	}{
		"rate":   {func(s *setup) { s.Default.Rate, s.Default.Burst = perMinute(1), 1 }, codes.ResourceExhausted},
		"denied": {func(s *setup) { s.Deny = addrSet("127.0.0.1/32") }, codes.PermissionDenied},
		"missing_key": {func(s *setup) {
			s.Keys, s.Limits = map[string]policy.Key{"token": {Header: "Authorization"}}, map[string]policy.Limit{}
			everywhere(policy.Limit{Rate: perSecond(9), By: []string{"token"}, IfMissing: policy.Refuse})(s)
		}, codes.Unauthenticated},
		"overload": {func(s *setup) { s.Pools = map[string]policy.Pool{"default": {Seats: 4, Streams: 1}} }, codes.Unavailable},
	} {
		t.Run(reason, func(t *testing.T) {
			client := newCaller(t, service.address, c.change)
			first := client.begin("/test/Echo")
			_ = first.SendMsg(wrapperspb.Bytes(nil)) // some policies refuse this call too
			_ = first.RecvMsg(new(wrapperspb.BytesValue))
			_, err := client.unary("/test/Echo", "")
			wantStatus(t, err, c.want, reason)
		})
	}
}

func TestQuietCallsMakeWayForNewcomers(t *testing.T) {
	const calls = 10
	c := newCaller(t, newService(t).address, oneLoop, func(s *setup) { s.maxConns = calls + 2 })
	var quiet []call
	for range calls {
		echo := c.begin("/test/Echo")
		echo.say("a")
		echo.hear("a")
		quiet = append(quiet, echo)
		c.advance(time.Second)
	}
	_, err := c.unary("/test/Echo", "")
	must(t, err)
	quiet[0].endsWith(codes.Internal, "")
	quiet[1].say("b")
	quiet[1].hear("b")
}

func TestSmallMessagesThatComeTogetherAreEachWithinMaxBody(t *testing.T) {
	const message = "\x00\x00\x00\x00\x04text"
	origin := newRawOrigin(t)
	f := newSite(t, origin.address(), overH2, withTLS(t), func(s *setup) { s.Default.MaxBody = int64(len(message)) }).dialH2("127.0.0.2")
	f.open(1, false, h2Head("POST", "/test/Echo", "content-type", "application/grpc"))
	must(t, f.WriteData(1, false, []byte(message)))
	upstream := origin.acceptH2()
	upstream.gets("1 POST /test/Echo", "1 data "+message)
	upstream.open(1, false, []string{":status", "200", "content-type", "application/grpc"})
	f.expect("200")
	must(t, f.WriteData(1, false, []byte(message+message+"\x00\x00\x00\x00\x05texts")))
	upstream.gets("1 data "+message, "1 data "+message, "1 data \x00\x00\x00\x00\x05text", "1 reset CANCEL")
}

// A cache in front would store the 200 that carries a gRPC status, in place of the page.
func TestOnlyAPostIsRefusedInGRPC(t *testing.T) {
	f := newSite(t, serve(t, echo), withTLS(t), func(s *setup) { s.Deny = addrSet("10.0.0.1/32") }, trustLoopback).dialH2("127.0.0.1")
	f.open(1, true, h2Head("GET", "/", "content-type", "application/grpc", "x-forwarded-for", "10.0.0.1"))
	f.expect("403")
	f.open(3, true, h2Head("POST", "/", "content-type", "application/grpc", "x-forwarded-for", "10.0.0.1"))
	f.expect("200")
}
