package main

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/internal/rig"
)

// attachFloor makes the host the cheapest gateway that there can be in its position: it sends the
// client's packets to the backend and the backend's to the client, as its own, and reads nothing else.
func (s *stand) attachFloor(host *rig.Host) error {
	return host.Do(func() error {
		device, err := net.InterfaceByName(rig.Device)
		if err != nil {
			return err
		}
		word := func(h *rig.Host) int32 { return int32(binary.NativeEndian.Uint32(h.IPv4.AsSlice())) }
		program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
			Name: "floor", Type: ebpf.SchedCLS, Instructions: floorProgram(word(s.Client), word(host), word(s.Backend), int32(device.Index)),
		})
		if err != nil {
			return fmt.Errorf("load the floor: %w", err)
		}
		defer program.Close()
		attached, err := link.AttachTCX(link.TCXOptions{Interface: device.Index, Program: program, Attach: ebpf.AttachTCXIngress})
		if err != nil {
			return fmt.Errorf("attach the floor: %w", err)
		}
		s.onClose(func() { attached.Close() })
		return nil
	})
}

func floorProgram(client, self, backend, ifindex int32) asm.Instructions {
	// Offsets in struct __sk_buff, and in a frame without IP options.
	const (
		data, dataEnd                 = 76, 80
		etherType, ipProtocol         = 12, 23
		ipSum, source, dest, tcpSum   = 24, 26, 30, 50
		skb, packet, sender, receiver = asm.R6, asm.R2, asm.R7, asm.R8
	)
	program := asm.Instructions{
		asm.Mov.Reg(skb, asm.R1),
		asm.LoadMem(packet, skb, data, asm.Word),
		asm.LoadMem(asm.R3, skb, dataEnd, asm.Word),
		asm.Mov.Reg(asm.R4, packet),
		asm.Add.Imm(asm.R4, tcpSum+2),
		asm.JGT.Reg(asm.R4, asm.R3, "pass"),
		asm.LoadMem(asm.R4, packet, etherType, asm.Half),
		asm.JNE.Imm(asm.R4, int32(binary.NativeEndian.Uint16([]byte{0x08, 0x00})), "pass"),
		asm.LoadMem(asm.R4, packet, ipProtocol, asm.Byte),
		asm.JNE.Imm(asm.R4, unix.IPPROTO_TCP, "pass"),

		asm.LoadMem(sender, packet, source, asm.Word),
		asm.Mov.Imm32(receiver, backend),
		asm.JNE.Reg32(sender, receiver, "rewrite"),
		asm.Mov.Imm32(receiver, client),
		asm.StoreMem(packet, dest, receiver, asm.Word).WithSymbol("rewrite"),
		asm.StoreImm(packet, source, int64(self), asm.Word),
	}
	// The frame goes back to the node, so its Ethernet addresses change places.
	for at := int16(0); at < 6; at += 2 {
		program = append(program,
			asm.LoadMem(asm.R3, packet, at, asm.Half), asm.LoadMem(asm.R4, packet, at+6, asm.Half),
			asm.StoreMem(packet, at, asm.R4, asm.Half), asm.StoreMem(packet, at+6, asm.R3, asm.Half))
	}
	// The host's own address only moved, so to the checksums the receiver has replaced the sender.
	fix := func(helper asm.BuiltinFunc, at, flags int32) {
		program = append(program, asm.Mov.Reg(asm.R1, skb), asm.Mov.Imm(asm.R2, at), asm.Mov.Reg(asm.R3, sender),
			asm.Mov.Reg(asm.R4, receiver), asm.Mov.Imm(asm.R5, flags|4), helper.Call())
	}
	fix(asm.FnL3CsumReplace, ipSum, 0)
	fix(asm.FnL4CsumReplace, tcpSum, unix.BPF_F_PSEUDO_HDR)
	return append(program,
		asm.Mov.Imm(asm.R1, ifindex), asm.Mov.Imm(asm.R2, 0), asm.FnRedirectPeer.Call(), asm.Return(),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("pass"), asm.Return())
}
