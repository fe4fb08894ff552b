//! Typed joins.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use stepkeep_core as core;

use crate::{Error, Step};

/// When a step runs, and that it is then given a `T`.
pub struct Listen<T>(pub(super) core::Listen, PhantomData<fn() -> T>);

impl<In, Out> From<Step<In, Out>> for Listen<Out> {
    fn from(step: Step<In, Out>) -> Self {
        Self::any((step,))
    }
}

impl<T> Listen<T> {
    /// Each time that any of these steps passes a value on.
    pub fn any(steps: impl StepsOf<T>) -> Self {
        Self(core::Listen::Any(steps.names()), PhantomData)
    }

    /// When the first of them does. The others are withdrawn, with their gates and timers.
    pub fn first(steps: impl StepsOf<T>) -> Self {
        Self(core::Listen::First(steps.names()), PhantomData)
    }

    /// When each of them has, with a tuple of their values. A run left with this half met fails.
    pub fn all(steps: impl Steps<All = T>) -> Self {
        Self(core::Listen::All(steps.names()), PhantomData)
    }

    /// When one has and no other still can, with a tuple of [`Arrival`]s.
    pub fn settled(steps: impl Steps<Settled = T>) -> Self {
        Self(core::Listen::Settled(steps.names()), PhantomData)
    }
}

/// What a `settled` join has heard from one step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Arrival<T> {
    /// It passed this on.
    Passed(T),
    /// It failed into its `on_error`.
    Failed(Error),
    /// It did not run, or went elsewhere.
    Missing,
}

mod sealed {
    pub trait Names {
        fn names(&self) -> Vec<String>;
    }
}

/// A tuple of up to eight steps. You cannot implement it.
pub trait Steps: sealed::Names {
    /// A tuple of what they pass on.
    type All;
    /// The same, with each in an [`Arrival`].
    type Settled;
}

/// A tuple of steps that all pass on a `T`. You cannot implement it.
#[diagnostic::on_unimplemented(message = "these steps do not all pass on a `{T}`")]
pub trait StepsOf<T>: Steps {}

macro_rules! tuples {
    () => {};
    ($In:ident $Out:ident $step:ident $($Ins:ident $Outs:ident $steps:ident)*) => {
        impl<$In, $Out, $($Ins, $Outs),*> sealed::Names for (Step<$In, $Out>, $(Step<$Ins, $Outs>),*) {
            fn names(&self) -> Vec<String> {
                let ($step, $($steps),*) = self;
                vec![$step.name.into(), $($steps.name.into()),*]
            }
        }

        impl<$In, $Out, $($Ins, $Outs),*> Steps for (Step<$In, $Out>, $(Step<$Ins, $Outs>),*) {
            type All = ($Out, $($Outs),*);
            type Settled = (Arrival<$Out>, $(Arrival<$Outs>),*);
        }

        impl<T, $In, $($Ins),*> StepsOf<T> for (Step<$In, T>, $(Step<$Ins, T>),*) {}

        tuples!($($Ins $Outs $steps)*);
    };
}

tuples!(I0 O0 a I1 O1 b I2 O2 c I3 O3 d I4 O4 e I5 O5 f I6 O6 g I7 O7 h);
