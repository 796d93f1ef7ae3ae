use super::*;

fn framed(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn row(values: &[Option<&[u8]>]) -> Vec<u8> {
    let mut body = (values.len() as u16).to_be_bytes().to_vec();
    for value in values {
        body.extend(value.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        body.extend(value.unwrap_or_default());
    }
    framed(b'D', &body)
}

/// Every message, with up to 4 fields of up to 8 bytes from each row, and the most bytes buffered.
fn decode(bytes: &[u8], chunk: usize) -> Result<(Vec<String>, usize), Error> {
    let mut decoder = Decoder::default();
    let (mut seen, mut peak, mut unread) = (Vec::new(), 0, 0);
    for chunk in bytes.chunks(chunk) {
        decoder.input().extend_from_slice(chunk);
        peak = peak.max(decoder.input().len());
        loop {
            if unread > 0 {
                let Some(field) = decoder.field(8)? else { break };
                seen.push(format!("{field:?}"));
                unread -= 1;
            } else {
                let Some(message) = decoder.message()? else { break };
                if let Message::DataRow { fields } = message {
                    unread = fields.min(4);
                }
                seen.push(format!("{message:?}"));
            }
        }
    }
    Ok((seen, peak))
}

fn session() -> Vec<u8> {
    [
        framed(b'R', b"\0\0\0\x0aA\0B\0\0"),
        framed(b'K', b"\0\0\0\x07\x01\x02"),
        framed(b'S', b"a\0b\0"),
        framed(b't', b"\0\x01\0\0\0\x19"),
        framed(b'T', b"\0\x01id\0\0\0\0\x09\0\x02\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0"),
        row(&[None, Some(b""), Some(b"123456789"), Some(b"\x01"), Some(b"unread")]),
        framed(b'd', b"skipped"),
        framed(b'C', b"SELECT 1\0"),
        framed(b'Z', b"I"),
    ]
    .concat()
}

#[test]
fn every_chunking_gives_the_same_messages() {
    let expected = [
        r#"Authentication(Sasl { mechanisms: ["A", "B"] })"#,
        "BackendKeyData { pid: 7, key: [1, 2] }",
        r#"ParameterStatus { name: "a", value: "b" }"#,
        "ParameterDescription([25])",
        r#"RowDescription([Column { name: "id", type_oid: 23, table_oid: 9, number: 2 }])"#,
        "DataRow { fields: 5 }",
        "Null",
        "Value([])",
        "TooLarge(9)",
        "Value([1])",
        "Copy",
        r#"CommandComplete("SELECT 1")"#,
        "ReadyForQuery",
    ];
    let bytes = session();
    for chunk in 1..=bytes.len() {
        assert_eq!(decode(&bytes, chunk).unwrap().0, expected, "chunks of {chunk}");
    }
}

#[test]
fn a_damaged_stream_ends_the_same_way_however_it_is_chunked() {
    for index in 0..session().len() {
        for byte in [0, 1, 0x7f, 0xff] {
            let mut bytes = session();
            bytes[index] = byte;
            let [single, whole] =
                [1, bytes.len()].map(|chunk| decode(&bytes, chunk).map(|(seen, _)| seen).ok());
            assert_eq!(single, whole, "byte {index} set to {byte}");
        }
    }
}

#[test]
fn a_huge_message_passes_through_a_small_buffer() {
    const CHUNK: usize = 1000;
    let huge = vec![b'x'; 1 << 20];
    let unread = row(&[None, None, None, None, Some(&huge)]);
    let others = b"ENSAd".map(|tag| framed(tag, &[b"C1\0M", &huge[..], b"\0\0"].concat()));
    for message in others.into_iter().chain([row(&[Some(&huge)]), unread]) {
        let (seen, peak) = decode(&[message, framed(b'Z', b"I")].concat(), CHUNK).unwrap();
        assert_eq!(seen.last().unwrap(), "ReadyForQuery");
        assert!(peak <= HEADER + PREFIX + 2 * CHUNK, "{peak} bytes for {:.20}", seen[0]);
    }
}

#[test]
fn a_bad_length_is_refused_without_waiting_for_the_body() {
    for bytes in [
        &b"Z\0\0\0\x03"[..],
        b"E\xff\xff\xff\xff",
        b"T\x01\0\0\0",
        b"R\0\x01\0\0",
        b"1\0\0\0\x05",
        b"?\0\0\0\x04",
        b"D\0\0\0\x05",
        b"D\0\0\0\x06\0\x01",
        b"D\0\0\0\x0b\0\x01\0\0\0\x02",
        b"D\0\0\0\x0a\0\x01\xff\xff\xff\xfe",
    ] {
        assert!(matches!(decode(bytes, 1), Err(Error::Protocol(_))), "{bytes:?}");
    }
}

#[test]
fn an_error_keeps_its_fields_and_marks_a_cut() {
    let error = ServerError::parse(b"SFEHLER\0VFATAL\0C42601\0Mbad\0P7\0Ddetail.\0Hlo");
    assert!(error.is_fatal());
    assert_eq!(error.to_string(), "42601: bad (position 7). Detail: detail. Hint: lo…");
}
