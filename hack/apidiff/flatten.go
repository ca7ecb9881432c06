package main

import (
	"go/constant"
	"go/token"
	"go/types"
	"iter"
	"slices"
	"strings"
)

const (
	flatPath = "api"
	// exportedPrefix stands for "pkg/" in a name of the flat package. Its capital makes apidiff look at it.
	exportedPrefix = "Pkg/"
)

// flattener copies an API into one package, with names such as "Pkg/scaler.Report". The copy has no
// file names, and of other modules' types little more than the name, so that its export data is small.
type flattener struct {
	module string
	flat   *types.Package
	others map[string]*types.Package
	// public holds the name under pkg/ of each type that has one, wherever it is declared.
	public map[*types.TypeName]string
	copies map[types.Type]types.Type
	// release leaves out the content of the structs that no user can get hold of.
	release bool
	filled  map[*types.Named]bool
}

func flatten(module string, packages []*types.Package, release bool) *types.Package {
	f := &flattener{
		module: module, flat: types.NewPackage(flatPath, flatPath), others: map[string]*types.Package{}, release: release,
		public: map[*types.TypeName]string{}, copies: map[types.Type]types.Type{}, filled: map[*types.Named]bool{},
	}
	prefix := func(p *types.Package) string { return exportedPrefix + strings.TrimPrefix(p.Path(), module+"/pkg/") }
	var objects []types.Object
	for _, p := range packages {
		// A package without exported names can be imported too.
		f.flat.Scope().Insert(types.NewConst(token.NoPos, f.flat, prefix(p), types.Typ[types.UntypedBool], constant.MakeBool(true)))
		for _, name := range p.Scope().Names() {
			if object := p.Scope().Lookup(name); object.Exported() {
				objects = append(objects, object)
			}
		}
	}
	name := func(object types.Object) string { return prefix(object.Pkg()) + "." + object.Name() }
	for _, object := range objects {
		if alias, isType := object.(*types.TypeName); isType {
			if named, ok := denoted(alias).(*types.Named); ok && named == named.Origin() && (!alias.IsAlias() || f.public[named.Obj()] == "") {
				f.public[named.Obj()] = name(object)
			}
		}
	}
	for _, object := range objects {
		switch o := object.(type) {
		case *types.Const:
			f.flat.Scope().Insert(types.NewConst(token.NoPos, f.flat, name(o), f.copy(o.Type()), o.Val()))
		case *types.Var:
			f.flat.Scope().Insert(types.NewVar(token.NoPos, f.flat, name(o), f.copy(o.Type())))
		case *types.Func:
			f.flat.Scope().Insert(types.NewFunc(token.NoPos, f.flat, name(o), f.signature(o.Signature(), nil, nil, true)))
		case *types.TypeName:
			// This changes nothing if the copy has taken the name.
			f.flat.Scope().Insert(types.NewTypeName(token.NoPos, f.flat, name(o), f.copy(denoted(o))))
		}
	}
	return f.flat
}

// denoted returns the type behind a name. A generic alias that only passes its parameters on is the generic type.
func denoted(name *types.TypeName) types.Type {
	t := types.Unalias(name.Type())
	alias, isAlias := name.Type().(*types.Alias)
	if named, ok := t.(*types.Named); ok && isAlias && slices.EqualFunc(slices.Collect(alias.TypeParams().TypeParams()), slices.Collect(named.TypeArgs().Types()),
		func(parameter *types.TypeParam, argument types.Type) bool { return parameter == argument }) {
		return named.Origin()
	}
	return t
}

func (f *flattener) own(p *types.Package) bool { return strings.HasPrefix(p.Path(), f.module+"/") }

func (f *flattener) copy(t types.Type) types.Type {
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return types.NewPointer(f.copy(t.Elem()))
	case *types.Slice:
		return types.NewSlice(f.copy(t.Elem()))
	case *types.Array:
		return types.NewArray(f.copy(t.Elem()), t.Len())
	case *types.Map:
		return types.NewMap(f.copy(t.Key()), f.copy(t.Elem()))
	case *types.Chan:
		return types.NewChan(t.Dir(), f.copy(t.Elem()))
	case *types.Signature:
		return f.signature(t, nil, nil, false)
	case *types.Struct:
		return f.structure(t)
	case *types.Interface:
		return f.methodsAndTerms(t, nil)
	case *types.Union:
		var terms []*types.Term
		for term := range t.Terms() {
			terms = append(terms, types.NewTerm(term.Tilde(), f.copy(term.Type())))
		}
		return types.NewUnion(terms)
	case *types.TypeParam:
		if f.copies[t] == nil {
			f.parameters(slices.Values([]*types.TypeParam{t}))
		}
		return f.copies[t]
	case *types.Named:
		if t.Obj().Pkg() == nil {
			return t
		}
		if t == t.Origin() {
			return f.fill(t)
		}
		var arguments []types.Type
		for argument := range t.TypeArgs().Types() {
			arguments = append(arguments, f.copy(argument))
		}
		return instantiate(f.fill(t.Origin()), arguments)
	default:
		return t
	}
}

func instantiate(generic *types.Named, arguments []types.Type) types.Type {
	instance, _ := types.Instantiate(nil, generic, arguments, false) // Only validation gives errors.
	return instance
}

// declare returns the copy of a type, which may have no fields and methods yet.
func (f *flattener) declare(t *types.Named) *types.Named {
	if known := f.copies[t]; known != nil {
		return known.(*types.Named)
	}
	from := t.Obj().Pkg()
	home, name := f.flat, f.public[t.Obj()]
	if !f.own(from) {
		if f.others[from.Path()] == nil {
			f.others[from.Path()] = types.NewPackage(from.Path(), from.Name())
		}
		home, name = f.others[from.Path()], t.Obj().Name()
	} else if name == "" {
		name = strings.TrimPrefix(from.Path(), f.module+"/") + "." + t.Obj().Name()
	}
	named := types.NewNamed(types.NewTypeName(token.NoPos, home, name, nil), nil, nil)
	home.Scope().Insert(named.Obj())
	f.copies[t] = named
	switch underlying := t.Underlying().(type) {
	case *types.Basic:
		named.SetUnderlying(underlying)
	case *types.Interface:
		named.SetUnderlying(types.NewInterfaceType(nil, nil).Complete())
	default:
		named.SetUnderlying(types.NewStruct([]*types.Var{f.hidden(t)}, nil))
	}
	named.SetTypeParams(f.parameters(t.TypeParams().TypeParams()))
	return named
}

// fill returns the copy of a type with its content, if it is this module's.
func (f *flattener) fill(t *types.Named) *types.Named {
	named := f.declare(t)
	if f.filled[t] || !f.own(t.Obj().Pkg()) {
		return named
	}
	f.filled[t] = true
	if i, ok := t.Underlying().(*types.Interface); ok {
		// Messages name a method by its receiver.
		named.SetUnderlying(f.methodsAndTerms(i, types.NewParam(token.NoPos, f.flat, "", named)))
		return named
	}
	named.SetUnderlying(f.copy(t.Underlying()))
	for method := range t.Methods() {
		signature, receiver := method.Signature(), types.Type(named)
		if !method.Exported() {
			continue
		}
		parameters := f.parameters(signature.RecvTypeParams().TypeParams())
		if parameters != nil {
			var arguments []types.Type
			for _, parameter := range parameters {
				arguments = append(arguments, parameter)
			}
			receiver = instantiate(named, arguments)
		}
		if _, pointer := types.Unalias(signature.Recv().Type()).(*types.Pointer); pointer {
			receiver = types.NewPointer(receiver)
		}
		named.AddMethod(types.NewFunc(token.NoPos, f.flat, method.Name(), f.signature(signature, types.NewParam(token.NoPos, f.flat, "", receiver), parameters, true)))
	}
	return named
}

func (f *flattener) parameters(all iter.Seq[*types.TypeParam]) (copies []*types.TypeParam) {
	for parameter := range all {
		copies = append(copies, types.NewTypeParam(types.NewTypeName(token.NoPos, f.flat, parameter.Obj().Name(), nil), nil))
		f.copies[parameter] = copies[len(copies)-1]
	}
	// A constraint may name any of them.
	for parameter := range all {
		f.copies[parameter].(*types.TypeParam).SetConstraint(f.copy(parameter.Constraint()))
	}
	return copies
}

// signature copies a function's type. Declared means that users call it, and cannot supply it.
func (f *flattener) signature(s *types.Signature, receiver *types.Var, ofReceiver []*types.TypeParam, declared bool) *types.Signature {
	parameters := f.parameters(s.TypeParams().TypeParams())
	var in, out []*types.Var
	for v := range s.Params().Variables() {
		if named := f.unobtainable(v.Type()); declared && f.release && named != nil {
			in = append(in, types.NewParam(token.NoPos, f.flat, "", types.NewPointer(f.declare(named))))
		} else {
			in = append(in, types.NewParam(token.NoPos, f.flat, "", f.copy(v.Type())))
		}
	}
	for v := range s.Results().Variables() {
		out = append(out, types.NewParam(token.NoPos, f.flat, "", f.copy(v.Type())))
	}
	return types.NewSignatureType(receiver, ofReceiver, parameters, types.NewTuple(in...), types.NewTuple(out...), s.Variadic())
}

// unobtainable returns the struct that a parameter points to, if users cannot name it. Its content is
// no promise, unless another part of the API hands it out and so fills it.
func (f *flattener) unobtainable(t types.Type) *types.Named {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		if named, ok := types.Unalias(pointer.Elem()).(*types.Named); ok && named.TypeArgs() == nil && f.public[named.Obj()] == "" {
			if _, ok := named.Underlying().(*types.Struct); ok {
				return named
			}
		}
	}
	return nil
}

// hidden returns a field that keeps of its type only whether it can be compared.
func (f *flattener) hidden(t types.Type) *types.Var {
	var standIn types.Type = types.Typ[types.Bool]
	if !types.Comparable(t) {
		standIn = types.NewSlice(standIn)
	}
	return types.NewField(token.NoPos, f.flat, "_", standIn, false)
}

func (f *flattener) structure(s *types.Struct) *types.Struct {
	var fields []*types.Var
	for field := range s.Fields() {
		if field.Exported() || field.Embedded() {
			fields = append(fields, types.NewField(token.NoPos, f.flat, field.Name(), f.copy(field.Type()), field.Embedded()))
		} else {
			fields = append(fields, f.hidden(field.Type()))
		}
	}
	return types.NewStruct(fields, nil)
}

// methodsAndTerms spells out the embedded interfaces, since the copies of other modules' are empty.
func (f *flattener) methodsAndTerms(i *types.Interface, receiver *types.Var) *types.Interface {
	var methods []*types.Func
	for method := range i.Methods() {
		methods = append(methods, types.NewFunc(token.NoPos, f.flat, method.Name(), f.signature(method.Signature(), receiver, nil, false)))
	}
	var terms []types.Type
	for embedded := range i.EmbeddedTypes() {
		if inner, ok := embedded.Underlying().(*types.Interface); !ok || !inner.IsMethodSet() {
			terms = append(terms, f.copy(embedded))
		}
	}
	return types.NewInterfaceType(methods, terms)
}
