package userspace

import (
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/http1"
	"github.com/shunt-gateway/shunt/userspace/sock"
)

const (
	// smallBody is how much of any body is kept, so that the request can go to another endpoint, and
	// largeBody how much is kept for a rule with retries or mirrors.
	smallBody = 64 << 10
	largeBody = 1 << 20
	// ordinaryBody is part of exchangeCost.
	ordinaryBody = 4 << 10
	// gatherTime is how long the rest of a small body may lag before the request starts without it.
	gatherTime = 2 * time.Millisecond
)

// upload is a request's body. One that has arrived in full goes out with the head. Any other has a pump,
// a goroutine that relays it while the exchange's own waits for the response.
type upload struct {
	// held is the body so far, unless lost. The pump owns these fields while it runs.
	held           []byte
	trailers       []route.Field
	limit, charged int
	// verbatim means that held has the client's chunk framing.
	verbatim bool

	// complete is set once the client's last byte has been read, and spent once no retry can follow.
	complete, lost, spent atomic.Bool
	pumping               bool
	pumped                chan error
}

func (u *upload) reset() {
	if cap(u.held) > 2*smallBody {
		u.held = nil
	}
	*u = upload{held: u.held[:0], pumped: u.pumped}
}

// gather takes the part of the body that has arrived.
func (x *exchange) gather() error {
	u, r := &x.upload, &x.request
	if r.Length == 0 {
		u.complete.Store(true)
		x.down.Release()
		return nil
	}
	if u.limit = smallBody; x.target.Rule.Retry != nil || len(x.mirrors) > 0 {
		u.limit = largeBody
	}
	if x.text != nil && r.Length == http1.Chunked && x.target.Backend.Service.Protocol == route.HTTP1 && len(x.mirrors) == 0 {
		u.verbatim = true
		x.text.KeepChunks()
	}
	for !u.complete.Load() && len(u.held) < smallBody && (x.down.Ready() || x.awaitSmallBody()) {
		data, end, err := x.down.Next()
		if err != nil {
			x.closing = true
			return blameClient(err)
		}
		if u.held = append(u.held, data...); end {
			u.trailers = x.down.Trailers()
			u.complete.Store(true)
		}
	}
	x.down.Release()
	if len(u.held) > ordinaryBody {
		u.charged = len(u.held)
		x.proxy.budget.Add(u.charged)
	}
	// Many HTTP/1 servers take no chunked request, and an HTTP/2 client need not state a length.
	if x.text == nil && r.Length == http1.Chunked && u.complete.Load() && len(u.trailers) == 0 && !x.grpc {
		r.Length = int64(len(u.held))
		r.Add("content-length", strconv.Itoa(len(u.held)))
	}
	return nil
}

// awaitSmallBody waits a moment for a body that was merely written apart from its head, and reports
// whether Next is ready. A failure is left for the pump to find again.
func (x *exchange) awaitSmallBody() bool {
	u, from := &x.upload, x.text
	if from == nil || x.request.Continue || x.request.Length < 0 || x.request.Length > smallBody {
		return false
	}
	from.Until(x.started.Add(gatherTime), 0)
	defer from.Until(0, 0)
	// Room for the whole body is given only to a client that has sent a good part of it.
	if len(u.held) < smallBody/4 {
		_, err := from.Peek()
		return err == nil
	}
	for err := error(nil); err == nil && from.Remaining() > 0; {
		u.held, err = from.AppendBody(u.held)
	}
	return from.Ready()
}

// record keeps a piece of the body for as long as there may be a use for it.
func (x *exchange) record(data []byte) {
	u := &x.upload
	if u.lost.Load() {
		return
	}
	if max(x.request.Length, int64(len(u.held)+len(data))) > int64(u.limit) || u.spent.Load() || !x.proxy.budget.Spare(len(data)) {
		x.forgetBody()
		return
	}
	u.held, u.charged = append(u.held, data...), u.charged+len(data)
}

func (x *exchange) forgetBody() {
	u := &x.upload
	u.lost.Store(true)
	x.proxy.budget.Add(-u.charged)
	u.held, u.charged = u.held[:0], 0
}

func (x *exchange) startPump() {
	if x.upload.pumped == nil {
		x.upload.pumped = make(chan error, 1)
	}
	x.upload.pumping = true
	x.watch.uploading.Store(!x.upload.complete.Load())
	x.proxy.workers.start((*pump)(x))
}

// awaitPump waits for the pump to end, and reports whether the backend has been sent the whole request.
func (x *exchange) awaitPump() bool {
	if !x.upload.pumping {
		return true
	}
	x.upload.pumping = false
	return <-x.upload.pumped == nil
}

// stopPump is awaitPump for a pump that may be waiting for either side.
func (x *exchange) stopPump() {
	if !x.upload.pumping {
		return
	}
	if x.up.Interrupt(); x.down != nil {
		x.down.StopReading(true)
		defer x.down.StopReading(false)
	}
	x.awaitPump()
}

type pump exchange

func (p *pump) run() {
	x := (*exchange)(p)
	err := x.relayUpload()
	x.watch.uploading.Store(false)
	x.upload.pumped <- err
}

// relayUpload leaves a failed write for the other goroutine to find, since the backend may have answered.
func (x *exchange) relayUpload() error {
	u := &x.upload
	end := u.complete.Load()
	err := x.up.Put(u.held, end, u.trailers)
	if !end && u.charged > 0 && !x.proxy.budget.Spare(0) {
		x.forgetBody()
		u.held = nil
	}
	for err == nil && !end {
		if !x.down.Ready() {
			if err = x.up.Flush(); err != nil {
				break
			}
			if x.text != nil && x.leg != nil && u.lost.Load() && x.leg.CanSpliceBody(x.text) {
				return x.spliceUpload()
			}
		}
		var data []byte
		if data, end, err = x.down.Next(); err != nil {
			return x.uploadFailed(err)
		}
		if x.record(data); end {
			u.trailers = x.down.Trailers()
			u.complete.Store(true)
			x.watch.uploading.Store(false)
		}
		err = x.up.Put(data, end, u.trailers)
	}
	if err != nil {
		return err
	}
	return x.up.Flush()
}

func (x *exchange) spliceUpload() error {
	err := x.leg.SpliceBody(x.text)
	if err == io.ErrUnexpectedEOF {
		return x.uploadFailed(err)
	}
	x.upload.complete.Store(err == nil)
	return err
}

func (x *exchange) uploadFailed(err error) error {
	if err != sock.ErrSignalled {
		x.upload.lost.Store(true)
		x.watch.abort(x.down, blameClient(err))
	}
	return err
}

// abandonsUpload reports whether a response that has come before the end of the request makes the rest
// pointless. Otherwise the backend may well be reading as it writes, and both bodies are relayed.
func (x *exchange) abandonsUpload() bool {
	r := &x.response
	return !x.upload.complete.Load() && (r.Close || r.Status >= http.StatusMultipleChoices || x.request.Continue && !x.continued)
}
