//! Calls to Nimbus: framed binary Thrift, with values as trees, since so few of its types are needed.

use std::net::TcpStream;
use std::time::Duration;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TMessageType, TOutputProtocol, TStructIdentifier, TType,
};
use thrift::transport::{TFramedReadTransport, TFramedWriteTransport};

use crate::Error;
use crate::cluster::handshake::connect;

const CONNECTING: Duration = Duration::from_secs(5);
const ANSWERING: Duration = Duration::from_secs(60);
const DEEPEST: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    /// An absent field, or one of a type that nothing here reads.
    Nothing,
    Int(i32),
    /// Text too.
    Bytes(Vec<u8>),
    /// By field id.
    Struct(Vec<(i16, Value)>),
    List(Vec<Value>),
    /// With the types of its keys and values.
    Map(TType, TType, Vec<(Value, Value)>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl Value {
    /// A struct whose fields are numbered from 1.
    pub(super) fn of(fields: impl IntoIterator<Item = Self>) -> Self {
        Self::Struct((1..).zip(fields).collect())
    }

    pub(super) fn field(&self, id: i16) -> &Self {
        let Self::Struct(fields) = self else { return &Self::Nothing };
        fields.iter().find(|(other, _)| *other == id).map_or(&Self::Nothing, |(_, value)| value)
    }

    pub(super) fn int(&self) -> i32 {
        if let Self::Int(number) = self { *number } else { 0 }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    /// A list's items, or a map's values.
    pub(super) fn items(&self) -> Vec<&Self> {
        match self {
            Self::List(items) => items.iter().collect(),
            Self::Map(.., pairs) => pairs.iter().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Nothing => TType::Void,
            Self::Int(_) => TType::I32,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(_) => TType::List,
            Self::Map(..) => TType::Map,
        }
    }

    fn write(&self, out: &mut impl TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::Int(number) => out.write_i32(*number),
            Self::Bytes(bytes) => out.write_bytes(bytes),
            Self::Struct(fields) => {
                out.write_struct_begin(&TStructIdentifier::new(""))?;
                for (id, value) in fields.iter().filter(|(_, value)| *value != Self::Nothing) {
                    out.write_field_begin(&TFieldIdentifier::new::<_, String, _>(None, value.kind(), *id))?;
                    value.write(out).and_then(|()| out.write_field_end())?;
                }
                out.write_field_stop().and_then(|()| out.write_struct_end())
            }
            Self::List(items) => {
                let kind = items.first().map_or(TType::Struct, Self::kind);
                out.write_list_begin(&TListIdentifier::new(kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out)).and_then(|()| out.write_list_end())
            }
            Self::Map(keys, values, pairs) => {
                out.write_map_begin(&TMapIdentifier::new(*keys, *values, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(out).and_then(|()| value.write(out)))?;
                out.write_map_end()
            }
        }
    }

    fn read(input: &mut impl TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        let depth = depth.checked_sub(1).ok_or("its answer is nested too deeply")?;
        match kind {
            TType::I32 => input.read_i32().map(Self::Int),
            TType::String => input.read_bytes().map(Self::Bytes),
            TType::Struct => {
                let (_, mut fields) = (input.read_struct_begin()?, Vec::new());
                while let Some(field) =
                    Some(input.read_field_begin()?).filter(|it| it.field_type != TType::Stop)
                {
                    fields.push((field.id.unwrap_or_default(), Self::read(input, field.field_type, depth)?));
                    input.read_field_end()?;
                }
                input.read_struct_end().map(|()| Self::Struct(fields))
            }
            TType::List => {
                let list = input.read_list_begin()?;
                let items = (0..list.size).map(|_| Self::read(input, list.element_type, depth));
                let items = items.collect::<Result<_, _>>()?;
                input.read_list_end().map(|()| Self::List(items))
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let [keys, values] = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Void));
                let pairs = (0..map.size)
                    .map(|_| Ok((Self::read(input, keys, depth)?, Self::read(input, values, depth)?)));
                let pairs = pairs.collect::<thrift::Result<_>>()?;
                input.read_map_end().map(|()| Self::Map(keys, values, pairs))
            }
            other => input.skip(other).map(|()| Self::Nothing),
        }
    }
}

pub(super) struct Client {
    address: String,
    input: TBinaryInputProtocol<TFramedReadTransport<TcpStream>>,
    output: TBinaryOutputProtocol<TFramedWriteTransport<TcpStream>>,
}

impl Client {
    fn connect(address: &str) -> Result<Self, Error> {
        let halves = connect(address, CONNECTING).and_then(|socket| {
            socket.set_nodelay(true)?;
            socket.set_read_timeout(Some(ANSWERING))?;
            socket.set_write_timeout(Some(ANSWERING))?;
            Ok((socket.try_clone()?, socket))
        });
        let (reader, writer) =
            halves.map_err(|error| Error::Cluster(format!("cannot reach Nimbus at {address}: {error}")))?;
        Ok(Self {
            address: address.to_owned(),
            input: TBinaryInputProtocol::new(TFramedReadTransport::new(reader), true),
            output: TBinaryOutputProtocol::new(TFramedWriteTransport::new(writer), true),
        })
    }

    /// Connects to the Nimbus that leads, by way of the first seed that answers.
    pub(super) fn leader(seeds: &[String]) -> Result<Self, Error> {
        let ask = |seed: &String| Self::connect(seed)?.call("getLeader", []);
        let none = Err(Error::Cluster("no Nimbus is named".to_owned()));
        let leader = seeds.iter().fold(none, |leader, seed| leader.or_else(|_| ask(seed)))?;
        Self::connect(&format!("{}:{}", leader.field(1).text(), leader.field(2).int()))
    }

    /// Calls a method whose parameters are numbered from 1, and returns its result.
    pub(super) fn call(
        &mut self,
        method: &str,
        arguments: impl IntoIterator<Item = Value>,
    ) -> Result<Value, Error> {
        let reply = self.exchange(method, &Value::of(arguments));
        let address = &self.address;
        let reply = reply.map_err(|error| {
            let cause = match error {
                thrift::Error::Transport(error) => error.message,
                thrift::Error::Protocol(error) => error.message,
                thrift::Error::Application(error) => error.message,
                thrift::Error::User(error) => error.to_string(),
            };
            Error::Cluster(format!("Nimbus at {address} did not answer `{method}`: {cause}"))
        })?;
        // Field 0 is the result, and any other an exception, whose first field is its message.
        match reply {
            Value::Struct(mut fields) => match fields.pop() {
                Some((0, result)) => Ok(result),
                Some((_, exception)) => Err(Error::Cluster(format!(
                    "Nimbus at {address} refused `{method}`: {}",
                    exception.field(1).text()
                ))),
                None => Ok(Value::Nothing),
            },
            other => Ok(other),
        }
    }

    fn exchange(&mut self, method: &str, arguments: &Value) -> thrift::Result<Value> {
        self.output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1))?;
        arguments.write(&mut self.output)?;
        self.output.write_message_end().and_then(|()| self.output.flush())?;
        if self.input.read_message_begin()?.message_type == TMessageType::Exception {
            return Err(thrift::Error::read_application_error_from_in_protocol(&mut self.input)?.into());
        }
        let reply = Value::read(&mut self.input, TType::Struct, DEEPEST)?;
        self.input.read_message_end().map(|()| reply)
    }
}
