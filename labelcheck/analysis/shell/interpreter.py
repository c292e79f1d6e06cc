"""Follows a shell script without running it, and reports each command to a `ShellHost`.

Where a condition cannot be decided, both branches are followed, and a variable keeps each value
that it may have. A command that uses the variable is then reported once for each value.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

from labelcheck import limits
from labelcheck.analysis.facts import (
    NO_TESTS,
    Answer,
    Context,
    Jump,
    Loop,
    Tests,
    comparison,
    negated,
    presence,
    taints_of,
)
from labelcheck.analysis.scripts import Call, Script
from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.arithmetic import substitute
from labelcheck.analysis.shell.builtins import run_default, run_wrapped
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.conditions import any_of, arithmetic_words, decide, matches, tests_of
from labelcheck.analysis.shell.expansion import Expander, readings
from labelcheck.analysis.shell.parser import parse
from labelcheck.analysis.shell.process import JUMPS, Child, Shell, joined_to
from labelcheck.analysis.shell.state import (
    ARGUMENTS,
    CWD,
    OUTPUT,
    UNSET,
    Defaulted,
    Elements,
    Possible,
    blurred,
    either,
)
from labelcheck.analysis.shell.wrappers import unwrap, wrapper_table
from labelcheck.errors import InputError
from labelcheck.limits import LimitReached, too_long
from labelcheck.unknowns import computed, derived, is_known, taints, unknown

T = TypeVar("T")
_CHARS_PER_STEP = 5000  # of a value that is stored
_NO_MATCH = (("*",), sh.Group(()))  # the arm of a `case` that is implied after all others
_OPPOSITE = {Status.TRUE: Status.FALSE, Status.FALSE: Status.TRUE}


class ShellInterpreter(Shell):
    def run(self, script: Script, arguments: Sequence[str] | None = ()) -> None:
        """Follow a script; `arguments` is None if they are unknown. Raises InputError."""
        given = (unknown("ARGUMENTS"),) if arguments is None else tuple(arguments)
        self.state.variables[ARGUMENTS] = (given,)
        self.script = script
        try:
            with self._landing(*JUMPS):
                self._execute(parse(script.text))
        except LimitReached as error:
            if error.span.path:
                raise
            raise LimitReached(script.locate(0, 0), error.cause) from None
        except RecursionError:
            raise InputError(script.locate(0, 0), "the shell is nested too deeply") from None

    def run_command(self, command: Command) -> Outcome:
        self.budget.spend(self.host.command_steps + len(command.words) // 16)
        self.last_program = program = command.program
        if program in wrapper_table() and (wrapper := unwrap(command.words)):
            outcome = self.host.wrapped(command, wrapper, self)
            return outcome or run_wrapped(command, wrapper, self)
        return self.host.run(command, self) or run_default(command, self)

    def answer(self, command: Command, context: Context) -> Answer:
        outer, self.state = self.state, self.state.copy()
        self.state.set(OUTPUT, "")
        with self.perhaps(context), self.process(command), self._setting(script=command.script):
            self._invoke(command._replace(env={}))
        inner, self.state = self.state, outer
        return Answer(_one_text(inner.variables[OUTPUT]), inner.status)

    def include(self, script: Script, caller: Command, arguments: Sequence[str] | None) -> None:
        self.budget.spend(len(script.text) // 200)
        self._call(parse(script.text), script, caller, script.name, arguments)

    def capture(self, body: sh.Statement) -> tuple[Status, Possible]:
        outer, inner = self.state, self.state.copy()
        inner.set(OUTPUT, "")
        self.state, descriptors = inner, self.descriptors
        with self._landing(*JUMPS):
            status = self._execute(body)
        self.state, inner = outer, self.state
        outer.status = inner.status
        self._close_all_but(descriptors)
        return status, inner.variables[OUTPUT]

    def _tested(self, statement: sh.Statement) -> Status:
        """Follow a statement whose status decides what runs next."""
        outer, self.in_condition = self.in_condition, True
        status = self._execute(statement)
        self.in_condition = outer
        return status

    def _either(self, then: Callable[[], Status], otherwise: Callable[[], Status]) -> Status:
        """Branch on the status of the last command."""
        return self._choice([then, otherwise], [self.state.status, negated(self.state.status)])

    def _for_each(self, read: Callable[[Expander], T], act: Callable[[T], Status]) -> Status:
        """Call `act` in a branch of its own for each distinct reading."""
        options = readings(self, read)
        if len(options) == 1:
            return act(options[0])
        self.budget.spend(len(options) - 1)
        return self._branches([partial(act, option) for option in _distinct(options)])

    def _execute(self, statement: sh.Statement) -> Status:
        if self.state.jump:
            return Status.UNKNOWN
        self.budget.spend(1 + len(self.state.variables) // 200)  # a branch copies them all
        return _METHODS[type(statement)](self, statement)

    def _unparsed(self, statement: sh.Unparsed) -> Status:
        span = self.script.locate(statement.start, statement.start)
        self.host.lost(span, "shell that does not parse", self)
        return Status.UNKNOWN

    def _group(self, group: sh.Group) -> Status:
        if group.subshell:
            with Child(self, self.state.copy()):
                return self._group(sh.Group(group.statements))
        status = Status.TRUE
        for statement in group.statements:
            if self.state.jump:
                return Status.UNKNOWN
            status = self._execute(statement)
        return status

    def _define_function(self, function: sh.FunctionDefinition) -> Status:
        self.functions[function.name] = (function.body, self.script)
        self.definitions += 1
        return Status.TRUE

    def _negated(self, statement: sh.Negated) -> Status:
        status = self._execute(statement.body)
        self.state.status = negated(self.state.status)
        return _OPPOSITE.get(status, Status.UNKNOWN)

    def _and_or(self, chain: sh.AndOr) -> Status:
        status = self._tested(chain.first)
        last_or = max((at for at, each in enumerate(chain.rest) if each[0] == "||"), default=0)
        for at, (operator, statement) in enumerate(chain.rest):
            execute = self._tested if at < last_or else self._execute
            if operator == "||":
                if status is Status.FALSE:
                    status = self._after_failure(statement)
                elif status is not Status.TRUE:
                    status = self._either(_succeed, partial(self._after_failure, statement))
            elif status is Status.TRUE:
                status = execute(statement)
            elif status is Status.LIKELY:
                result = execute(statement)
                status = Status.LIKELY if result is Status.TRUE else result
            elif status is Status.UNKNOWN:
                status = self._either(partial(execute, statement), _fail)
        return status

    def _after_failure(self, statement: sh.Statement) -> Status:
        self.state.has_failed = True
        return self._execute(statement)

    def _if(self, statement: sh.If) -> Status:
        status, execute = self._tested(statement.condition), self._execute
        if status is Status.TRUE:
            return execute(statement.then)
        if status is Status.FALSE:
            return execute(statement.otherwise)
        return self._either(partial(execute, statement.then), partial(execute, statement.otherwise))

    def _case(self, case: sh.Case) -> Status:
        def follow(subject: str) -> Status:
            bodies: list[sh.Statement] = []
            tests: list[Tests] = []
            for written, body in (*case.arms, _NO_MATCH):
                patterns, fits = _fit(subject, written)
                if fits is not False:
                    bodies.append(body)
                    own = NO_TESTS.union(*(comparison(subject, "==", p) for p in patterns))
                    tests.append(negated(NO_TESTS.union(*tests)) if fits else own)
                if fits:
                    break
            return self._choice([partial(self._execute, body) for body in bodies], tests)

        return self._for_each(lambda expander: expander.text(case.subject.parts), follow)

    def _for(self, loop: sh.For) -> Status:
        def follow(items: list[str]) -> Status:
            if len(items) > limits.LOOP_ROUNDS:
                items[limits.LOOP_ROUNDS :] = [derived(loop.name, *items[limits.LOOP_ROUNDS :])]
            with self._landing("break"), self._setting(loops=(*self.loops, Loop("".join(items)))):
                for item in items:
                    self.assign(loop.name, item)
                    self._round(loop.body)
                if items and not is_known(item):  # the last item stands for several
                    self.assign(loop.name, derived(loop.name, item))
            return Status.LIKELY

        return self._for_each(
            lambda e: [f for word in loop.values for f in e.globbed(word)], follow
        )

    def _round(self, body: sh.Statement) -> Status:
        with self._landing("continue"):
            return self._execute(body)

    def _while(self, loop: sh.While) -> Status:
        """Follow a loop until its arguments are consumed, or else until no taint spreads."""

        def leave() -> Status:
            self.host.jumped(Jump((), self.context, self.loops[-1:]))
            return Status.TRUE

        with self._landing("break"), self._setting(loops=(*self.loops, Loop())):
            for _ in range(limits.LOOP_ROUNDS):
                before = dict(self.state.variables)
                status = self._tested(loop.condition)
                if status is Status.FALSE:
                    break
                tests, once = self.state.status, partial(self._round, loop.body)
                self._branches(
                    [once] if status is Status.TRUE else [once, leave], [tests, negated(tests)]
                )
                variables = self.state.variables
                if status is Status.TRUE and variables[ARGUMENTS] != before[ARGUMENTS]:
                    continue
                changed = [name for name in variables if variables[name] != before.get(name)]
                for name in changed:
                    if name.isidentifier() and _is_counter(before.get(name), variables[name]):
                        variables[name] = blurred(name, variables[name])
                if all(_taints(variables[n]) == _taints(before.get(n, ())) for n in changed):
                    break
        return Status.LIKELY

    def _pipeline(self, pipeline: sh.Pipeline) -> Status:
        stdin = self.stdin
        for stage in pipeline.stages[:-1]:
            with self._setting(stdin=stdin):
                stdin = _one_text(self.capture(stage)[1])
        with self._setting(stdin=stdin), Child(self, self.state.copy()):
            return self._execute(pipeline.stages[-1])

    def _condition(self, test: sh.Condition) -> Status:
        part = test.words[0].parts[0] if test.bracket == "((" else None

        def read(expander: Expander) -> tuple[bool | None, Tests]:
            words = [word.literal or expander.text(word.parts) for word in test.words]
            cwd = expander.scalar(CWD)
            if isinstance(part, sh.Arithmetic):
                truth = words[0] != "0" if is_known(words[0]) else None
                operands = arithmetic_words(part.expression)
                words = [_operand(word, partial(expander.operand, part)) for word in operands]
            else:
                truth = decide(
                    words,
                    lambda name: self.host.exists(joined_to(cwd, name)),
                    with_patterns=test.bracket == "[[",
                )
            return truth, tests_of(words, partial(self.probe, cwd)) if truth is None else NO_TESTS

        self.extent = (test.words[0].start, test.words[-1].end) if test.words else self.extent
        (truth, tests), *others = readings(self, read)
        for other_truth, other_tests in others:
            truth, tests = truth if truth == other_truth else None, tests | other_tests
        if isinstance(part, sh.Arithmetic):
            self.forget_assigned(part.expression)
        if self.is_dash and (construct := _bashism_in(test)):
            if truth is not False:
                self.host.refused(construct)
            truth, tests = False, NO_TESTS
        self.state.status = tests
        return Status.of(truth)

    def _declaration(self, declaration: sh.Declaration) -> Status:
        fields: list[str] = []
        if declaration.words:
            expander = Expander(self)
            fields = [field for word in declaration.words for field in expander.fields(word)]
        names = [field.partition("=")[0] for field in fields if not field.startswith("-")]
        self.reads.update(names)
        self.stored.update(names)
        if declaration.keyword == "unset":
            for name in names:
                self.inherit({k: ((v,),) for k, v in self.host.unset(name, self).items()}, False)
            self.state.variables.update(dict.fromkeys(names, (UNSET,)))
            return Status.TRUE
        declared = names + [assignment.name for assignment in declaration.assignments]
        if declaration.keyword == "local":
            for name in declared:
                self._locals.setdefault(name, self.state.variables.get(name))
            for name in names:
                self.state.variables[name] = (UNSET,)
        if declaration.keyword == "export" or "-x" in fields:
            self.state.exported |= frozenset(declared)
        for field in fields:
            name, equals, text = field.partition("=")
            start, end = declaration.words[0].start, declaration.words[-1].end
            if equals:  # as in export "NAME=value"
                self._store(name, ((text,),), start, end)
            elif declaration.keyword == "export" and name in self.state.variables:
                self._store(name, self.state.variables[name], start, end)
        for assignment in declaration.assignments:
            self._assign(assignment)
        return Status.TRUE

    def _assign(self, assignment: sh.Assignment) -> None:
        values = assignment.values
        is_plain = not (assignment.is_array or assignment.is_keyed or assignment.appends)
        if (
            is_plain
            and len(values) == 1
            and (text := values[0].literal) is not None
            and len(text) < _CHARS_PER_STEP
        ):
            self._store(assignment.name, ((text,),), assignment.start, assignment.end)
            return
        reads = self.reads
        if assignment.is_passive and not self.host.watches(assignment.name):
            self.reads = self.sources.setdefault(assignment.name, set())
        try:
            self._expand_and_store(assignment)
        except InputError:
            reads |= self.reads
            raise
        finally:
            self.reads = reads

    def _expand_and_store(self, assignment: sh.Assignment) -> None:
        name, expander = assignment.name, Expander(self)
        value = self._value_of(assignment, expander)
        if not expander.choices:
            self._store(name, (value,), assignment.start, assignment.end)
            return
        found, is_by_defaults = [(value, expander.held)], expander.varies_by_defaults_alone
        while len(found) < limits.ALTERNATIVES and expander.advance():
            found.append((self._value_of(assignment, expander), expander.held))
            is_by_defaults &= expander.varies_by_defaults_alone
        possible = either(name, [value for value, _ in found])
        if len(possible) == 2 and is_by_defaults:
            possible = Defaulted(possible)
        self._store(name, possible, assignment.start, assignment.end)
        if len(possible) > 1:
            self.state.tie_to_inputs(name, found)

    def _value_of(self, assignment: sh.Assignment, expander: Expander) -> Elements:
        name, words = assignment.name, assignment.values
        parts = words[0].parts if len(words) == 1 else [p for word in words for p in word.parts]
        if assignment.is_keyed:  # keys are not tracked, so the whole array becomes unknown
            return (derived(name, self.value(name) or "", expander.text(parts)),)
        old = expander.variable(name) if assignment.appends else UNSET
        if not assignment.is_array:
            return (expander.text([sh.Text(old[0]), *parts] if old else parts),)
        value = (*old, *[field for word in words for field in expander.fields(word)])
        if sum(map(len, value)) + len(value) > limits.VALUE_CHARS:
            raise too_long(self.script.locate(0, 0))
        return value

    def _store(self, name: str, possible: Possible, start: int, end: int) -> None:
        self.state.variables[name] = possible
        self.stored.add(name)
        is_watched = self.host.watches(name)
        for value in possible:
            text = " ".join(value)
            if len(text) >= _CHARS_PER_STEP:
                self.budget.spend(len(text) // _CHARS_PER_STEP)
            if is_watched:
                self.host.assigned(name, text, Call(self.script, start, end, name), self)

    def _simple(self, simple: sh.Simple) -> Status:
        if not simple.words:
            self.state.status = NO_TESTS
            for assignment in simple.assignments:
                self._assign(assignment)
            return self._likely()
        self.extent = (simple.words[0].start, simple.words[-1].end)
        if not self.host.sees_messages and (status := self._skip_message(simple)):
            return status
        expander = Expander(self, None if self.is_captured else self.at_defaults)
        command = self._command_of(simple, expander)
        if not expander.choices:
            return self._command(command)
        found = [(command, expander.has_taken_defaults)]
        while len(found) < limits.ALTERNATIVES and expander.advance():
            found.append((self._command_of(simple, expander), expander.has_taken_defaults))
        self.budget.spend(len(found) - 1)
        return self._each_reading(found)

    def _each_reading(self, found: list[tuple[Command, bool | None]]) -> Status:
        """Follow each distinct reading, given with whether it has taken the defaults."""
        distinct: list[Command] = []
        modes: list[bool | None] = []
        for command, mode in found:
            if command not in distinct:
                distinct.append(command)
                modes.append(mode)
            elif modes[at := distinct.index(command)] != mode:
                modes[at] = None
        words = [frozenset(each.words) for each in distinct]
        varying = frozenset.union(*words) - frozenset.intersection(*words)
        usual = [command.words for command, mode in found if mode is not False]
        branched = varying - varying.intersection(*usual)
        # If an earlier branch chose the program itself, that branch still guards the command.
        programs = {each.words[0] for each in distinct if each.words and is_known(each.words[0])}

        def follow(command: Command, mode: bool | None) -> Status:
            self.at_defaults = outer if mode is None else mode
            return self._command(Command(*command[:-2], varying, branched))

        outer, guarded = self.at_defaults, self.guarded
        self.guarded |= len(programs) > 1
        status = self._branches(
            [partial(follow, *each) for each in zip(distinct, modes, strict=True)]
        )
        self.at_defaults, self.guarded = outer, guarded
        return status

    def _skip_message(self, simple: sh.Simple) -> Status | None:
        """Pass over a command that only prints what nothing uses; return None for any other.

        Its words are not expanded, so its variables do not count among those that were read.
        """
        if OUTPUT in self.state.variables and not simple.redirections:
            return None
        self.looked_up.add(word := simple.words[0].literal or "")
        function = self.functions.get(word)
        if not function and word not in ("echo", "printf"):
            return None
        message = function[0] if function else simple
        if not (isinstance(message, sh.Simple) and message.is_message and simple.is_passive):
            return None
        self.last_program = message.words[0].literal or ""
        self.looked_up.add(self.last_program)
        if self.last_program in self.functions:
            return None
        self.budget.spend(self.host.command_steps)
        self.state.status, self.state.has_failed = NO_TESTS, False
        return Status.LIKELY if function else Status.TRUE

    def _command_of(self, simple: sh.Simple, expander: Expander) -> Command:
        if simple.literal:
            words, extents = simple.literal
        else:
            fields: list[str] = []
            places: list[tuple[int, int]] = []
            for word in simple.words:
                if word.literal is not None and "{" not in word.literal:
                    fields.append(word.literal)
                    places.append(word[1:3])
                else:
                    fields += expander.fields(word)
                    places += [word[1:3]] * (len(fields) - len(places))
            words, extents = tuple(fields), tuple(places)
        redirections = _redirections(simple.redirections, expander) if simple.redirections else ()
        env = {}
        for each in simple.assignments:
            env[each.name] = expander.text(part for word in each.values for part in word.parts)
        cwd = expander.scalar(CWD)
        stdin = self._input(redirections) if redirections else self.stdin
        return Command(
            words, extents, self.script, env, cwd, stdin, redirections, self.certain, self.calls
        )

    def _command(self, command: Command) -> Status:
        if not command.words:
            return Status.TRUE
        if command.certain and not self.certain:
            command = command._replace(certain=False)
        if not command.redirections:
            return self._invoke(command)
        stays_open = command.words == ("exec",)
        return self._redirect(command.redirections, partial(self._invoke, command), stays_open)

    def _invoke(self, command: Command) -> Status:
        word, state = command.words[0], self.state
        if word.rpartition("/")[2] not in JUMPS:
            # A variable may hold `true` or `false`.
            state.status = NO_TESTS if is_known(word) else presence(computed(word))
            state.has_failed = False
        self.looked_up.add(word)
        if function := self.functions.get(word):
            follow, histories = partial(self._call_function, command), self.host.histories
            if histories is None:
                follow()
            else:
                histories[function[0]].call(self, command, follow)
            return self._likely()
        status, output, tests = self.run_command(command)
        if tests:
            self.state.status |= tests
        if OUTPUT in self.state.variables:
            if output is None:
                output = derived(command.program, *command.args, command.stdin or "")
            self.print_one_of(((output,),))
        return self._likely() if status is Status.LIKELY else status

    def _likely(self) -> Status:
        """Return the status of an ordinary command: likely true, unless tainted data decides it."""
        tests = self.state.status
        return Status.UNKNOWN if tests and taints_of(tests) else Status.LIKELY

    def _input(self, redirections: tuple[tuple[str, str], ...]) -> str | None:
        given = dict(redirections)
        if "<" in given:
            return self.host.contents(joined_to(self.value(CWD) or "", given["<"]))
        return given.get("<<", self.stdin)

    def _redirected(self, statement: sh.Redirected) -> Status:
        redirections = _redirections(statement.redirections, Expander(self))
        with self._setting(stdin=self._input(redirections)):
            return self._redirect(redirections, partial(self._execute, statement.body))

    def _redirect(
        self,
        redirections: tuple[tuple[str, str], ...],
        follow: Callable[[], Status],
        stays_open: bool = False,
    ) -> Status:
        """Apply redirections while `follow` runs, tracking numbered descriptors."""
        before, to_file = self.descriptors, None
        for operator, name in redirections:
            number = operator.rstrip("<>&-")
            if number.isdecimal() and number not in ("0", "1", "2"):
                self._close_all_but(
                    {n: path for n, path in self.descriptors.items() if n != number}
                )
                if name != "-":
                    path = joined_to(self.value(CWD) or "", name)
                    self.descriptors = {**self.descriptors, number: path}
            if operator.lstrip("1&") in (">", ">>", ">&"):
                to_file = operator, name
        status = self._write(*to_file, follow) if to_file else follow()
        if not stays_open:
            self._close_all_but(before)
        return status

    def _write(self, operator: str, name: str, follow: Callable[[], Status]) -> Status:
        """Collect the output of `follow`, and hand it to the host if it goes to a file."""
        before, cwd = self.state.variables.get(OUTPUT), self.value(CWD)
        self.state.set(OUTPUT, "")
        extent = self.extent
        status = follow()
        self.extent = extent
        outputs = self.state.variables.pop(OUTPUT)
        if before:
            self.state.variables[OUTPUT] = before
        if not operator.endswith("&"):
            path = joined_to(cwd or "", name)
            for output in outputs:
                self.host.wrote(path, "".join(output), operator.endswith(">>"), self)
        return status

    def _call_function(self, command: Command) -> None:
        body, script = self.functions[command.words[0]]
        variables, outer, self._locals = self.state.variables, self._locals, {}
        for name, text in command.env.items():
            self._locals[name] = variables.get(name)
            self.assign(name, text)
        self._call(body, script, command, command.words[0], command.args)
        for name, shadowed in self._locals.items():
            if shadowed is None:
                self.state.variables.pop(name, None)
            else:
                self.state.variables[name] = shadowed
        self._locals = outer

    def _call(
        self,
        body: sh.Statement,
        script: Script,
        caller: Command,
        callee: str,
        arguments: Sequence[str] | None,
    ) -> None:
        """Follow a function's body or an included script, unless the call is already under way."""
        call = caller.call(callee)
        self.looked_up.add(callee)
        earlier = [other for other in caller.calls if other.callee == callee]
        for other in earlier:
            if other[1:] == call[1:] and other.script.text == call.script.text:
                self.host.lost(call.span, f"{callee} calls itself", self)
                return
        if len(caller.calls) >= limits.CALL_DEPTH:
            raise InputError(call.span, f"calls go deeper than the limit of {limits.CALL_DEPTH}")
        before = self.state.variables[ARGUMENTS]
        if arguments is not None:
            self.state.variables[ARGUMENTS] = (tuple(arguments),)
        outer = self.script, self.calls, self.loops
        with self._landing("return"):
            self.script, self.calls = script, (*caller.calls, call)
            if earlier and callee in self.functions:  # a recursive function is a loop
                self.loops += (Loop(),)
            self._execute(body)
            self.script, self.calls, self.loops = outer
        if arguments is not None:
            self.state.variables[ARGUMENTS] = before


# The method that follows each kind of statement.
_METHODS: dict[type, Callable[[ShellInterpreter, Any], Status]] = {
    sh.Simple: ShellInterpreter._simple,
    sh.Declaration: ShellInterpreter._declaration,
    sh.Condition: ShellInterpreter._condition,
    sh.Group: ShellInterpreter._group,
    sh.Redirected: ShellInterpreter._redirected,
    sh.Pipeline: ShellInterpreter._pipeline,
    sh.AndOr: ShellInterpreter._and_or,
    sh.Negated: ShellInterpreter._negated,
    sh.If: ShellInterpreter._if,
    sh.Case: ShellInterpreter._case,
    sh.For: ShellInterpreter._for,
    sh.While: ShellInterpreter._while,
    sh.FunctionDefinition: ShellInterpreter._define_function,
    sh.Unparsed: ShellInterpreter._unparsed,
}


def _succeed() -> Status:
    return Status.TRUE


def _fail() -> Status:
    return Status.FALSE


def _redirections(
    redirections: tuple[sh.Redirection, ...], expander: Expander
) -> tuple[tuple[str, str], ...]:
    return tuple([(each.operator, expander.text(each.target.parts)) for each in redirections])


def _distinct(readings: list[T]) -> list[T]:
    """Remove repeats from readings, which may not be hashable."""
    return [each for at, each in enumerate(readings) if each not in readings[:at]]


def _bashism_in(test: sh.Condition) -> str:
    """Return the construct in a test that dash lacks (`[[`, or `==` in `[`), if there is one."""
    if test.bracket == "[" and len(test.words) == 3 and test.words[1].literal == "==":
        return "[ … == … ]"
    return "[[ … ]]" if test.bracket == "[[" else ""


def _one_text(possible: Possible) -> str:
    return "".join((possible if len(possible) == 1 else blurred("output", possible))[0])


@lru_cache(maxsize=4096)
def _fit(subject: str, written: tuple[str, ...]) -> tuple[list[str], bool | None]:
    """Return the patterns of one arm of a `case`, and whether the subject matches any."""
    patterns = list(map(_case_pattern, written))
    return patterns, any_of(matches(subject, pattern) for pattern in patterns)


def _case_pattern(written: str) -> str:
    return unknown("pattern") if "$" in written else re.sub(r"""["'\\]""", "", written)


def _operand(word: str, lookup: Callable[[str], str]) -> str:
    """Expand one side of an arithmetic comparison. All but a bare variable counts as computed."""
    text = substitute(word, lookup)
    return text if re.fullmatch(r"[${}\w]*", word) else text + computed(text)


def _taints(possible: Possible) -> str:
    return taints("".join(text for value in possible for text in value))


def _is_counter(before: Possible | None, after: Possible) -> bool:
    """Return whether a loop changed a number, which further rounds would keep changing."""
    return before not in (None, after) and all("".join(value).isdecimal() for value in after)
