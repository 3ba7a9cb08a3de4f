//! Comparing two values of a type that has only `Serialize`.

use serde::ser::{self, Serialize, Serializer};
use serde_json::{Error, Result};

/// A hash of all that a value tells a serializer, but for the order within a map or a sequence. JSON
/// keeps that order, and two equal `HashMap`s or `HashSet`s differ in it.
#[derive(Clone, Copy)]
pub(super) struct Digest {
    pub(super) hash: u64,
    pub(super) has_non_finite_float: bool,
}

/// The kinds of value in serde's data model.
enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Char,
    Text,
    Bytes,
    None,
    Some,
    Unit,
    Newtype,
    Sequence,
    Tuple,
    Map,
    Struct,
}

impl Digest {
    pub(super) fn of(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        value.serialize(Self { hash: 0, has_non_finite_float: false })
    }

    /// SplitMix64's step. It is a bijection, so values that differ in one word never collide.
    #[inline]
    fn word(self, word: u64) -> Self {
        let hash = (self.hash ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self { hash: hash ^ (hash >> 31), ..self }
    }

    #[inline]
    fn kind(self, kind: Kind) -> Self {
        self.word(kind as u64)
    }

    #[inline]
    fn number(self, kind: Kind, width: u32, bits: u128) -> Self {
        let this = self.word(u64::from(width) << 8 | kind as u64).word(bits as u64);
        if width > 64 { this.word((bits >> 64) as u64) } else { this }
    }

    #[inline]
    fn float(mut self, width: u32, value: f64) -> Self {
        self.has_non_finite_float |= !value.is_finite();
        self.number(Kind::Float, width, value.to_bits().into())
    }

    #[inline]
    fn bytes(self, bytes: &[u8]) -> Self {
        let (words, rest) = bytes.as_chunks();
        let this = words.iter().fold(self, |this, word| this.word(u64::from_le_bytes(*word)));
        let last = rest.iter().fold(bytes.len() as u64, |word, byte| word << 8 | u64::from(*byte));
        this.word(last)
    }

    #[inline]
    fn name(self, name: &str) -> Self {
        self.bytes(name.as_bytes())
    }

    fn variant(self, name: &str, index: u32) -> Self {
        self.name(name).word(index.into())
    }
}

macro_rules! integers {
    ($kind:ident: $($method:ident $type:ty),*) => {$(
        fn $method(self, value: $type) -> Result<Self> {
            Ok(self.number(Kind::$kind, <$type>::BITS, value as u128))
        }
    )*};
}

type Name = &'static str;

impl Serializer for Digest {
    type Ok = Self;
    type Error = Error;
    type SerializeSeq = Unordered;
    type SerializeMap = Unordered;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    integers!(Signed: serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128);
    integers!(Unsigned: serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128);

    fn serialize_bool(self, value: bool) -> Result<Self> {
        Ok(self.kind(Kind::Bool).word(value.into()))
    }

    fn serialize_f32(self, value: f32) -> Result<Self> {
        Ok(self.float(32, value.into()))
    }

    fn serialize_f64(self, value: f64) -> Result<Self> {
        Ok(self.float(64, value))
    }

    fn serialize_char(self, value: char) -> Result<Self> {
        Ok(self.kind(Kind::Char).word(value.into()))
    }

    fn serialize_str(self, value: &str) -> Result<Self> {
        Ok(self.kind(Kind::Text).bytes(value.as_bytes()))
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<Self> {
        Ok(self.kind(Kind::Bytes).bytes(value))
    }

    fn serialize_none(self) -> Result<Self> {
        Ok(self.kind(Kind::None))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Self> {
        value.serialize(self.kind(Kind::Some))
    }

    fn serialize_unit(self) -> Result<Self> {
        Ok(self.kind(Kind::Unit))
    }

    fn serialize_unit_struct(self, name: Name) -> Result<Self> {
        self.name(name).serialize_unit()
    }

    fn serialize_unit_variant(self, name: Name, index: u32, _: Name) -> Result<Self> {
        self.variant(name, index).serialize_unit()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<Self> {
        value.serialize(self.name(name).kind(Kind::Newtype))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        _: Name,
        value: &T,
    ) -> Result<Self> {
        value.serialize(self.variant(name, index).kind(Kind::Newtype))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Unordered> {
        Ok(Unordered::after(self.kind(Kind::Sequence)))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Unordered> {
        Ok(Unordered::after(self.kind(Kind::Map)))
    }

    fn serialize_tuple(self, length: usize) -> Result<Self> {
        Ok(self.kind(Kind::Tuple).word(length as u64))
    }

    fn serialize_tuple_struct(self, name: Name, length: usize) -> Result<Self> {
        self.name(name).serialize_tuple(length)
    }

    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        _: Name,
        length: usize,
    ) -> Result<Self> {
        self.variant(name, index).serialize_tuple(length)
    }

    fn serialize_struct(self, name: Name, length: usize) -> Result<Self> {
        Ok(self.name(name).kind(Kind::Struct).word(length as u64))
    }

    fn serialize_struct_variant(
        self,
        name: Name,
        index: u32,
        _: Name,
        length: usize,
    ) -> Result<Self> {
        self.word(index.into()).serialize_struct(name, length)
    }
}

macro_rules! ordered_parts {
    ($($compound:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$compound for Digest {
            type Ok = Self;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<()> {
                $(*self = self.name($name);)?
                *self = value.serialize(*self)?;
                Ok(())
            }

            fn end(self) -> Result<Self> {
                Ok(self)
            }
        }
    )*};
}

ordered_parts!(
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name)
);

/// Adds up the hashes of a collection's elements, or of its entries.
pub(super) struct Unordered {
    before: Digest,
    key: Digest,
    sum: u64,
}

impl Unordered {
    fn after(before: Digest) -> Self {
        Self { before, key: before, sum: 0 }
    }
}

impl ser::SerializeSeq for Unordered {
    type Ok = Digest;
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let element = value.serialize(self.key)?;
        self.before.has_non_finite_float |= element.has_non_finite_float;
        self.sum = self.sum.wrapping_add(element.hash);
        Ok(())
    }

    fn end(self) -> Result<Digest> {
        Ok(self.before.word(self.sum))
    }
}

impl ser::SerializeMap for Unordered {
    type Ok = Digest;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.key = Digest::of(key)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        ser::SerializeSeq::serialize_element(self, value)
    }

    fn end(self) -> Result<Digest> {
        ser::SerializeSeq::end(self)
    }
}
